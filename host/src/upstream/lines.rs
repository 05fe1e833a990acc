//! Puts [`repair_line`] between a server's standard output and rmcp.

use std::{borrow::Cow, io};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::repair::repair_line;

/// `output` with its lines repaired. One that is longer than `max_line` passes in pieces, and rmcp
/// refuses it.
pub fn repaired_lines(
    output: impl AsyncRead + Send + Unpin + 'static,
    max_line: usize,
) -> impl AsyncRead + Send + Unpin + 'static {
    let lines = stream::try_unfold(BufReader::new(output), move |mut output| async move {
        let mut line = Vec::new();
        let most = (max_line as u64).saturating_add(1);
        if (&mut output).take(most).read_until(b'\n', &mut line).await? == 0 {
            return io::Result::Ok(None);
        }
        if line.ends_with(b"\n")
            && let Cow::Owned(repaired) = repair_line(&line, max_line)
        {
            line = repaired;
        }
        Ok(Some((Bytes::from(line), output)))
    });
    StreamReader::new(lines.boxed())
}

//! A file output stream whose bytes count against the call's write limit.

use std::{io, sync::Arc};

use bytes::Bytes;
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::changes::WriteFailureFlag;
use crate::sandbox::access::CallLedger;

pub struct MeteredStream {
    pub stream: DynOutputStream,
    pub ledger: Arc<CallLedger>,
    pub failure_flag: WriteFailureFlag,
}

impl MeteredStream {
    fn charge(&self, bytes: &Bytes) -> StreamResult<()> {
        if self.ledger.try_charge_write(bytes.len() as u64) {
            return Ok(());
        }
        let error = io::Error::from(io::ErrorKind::QuotaExceeded);
        self.failure_flag.set_on_error(Err(StreamError::LastOperationFailed(error.into())))
    }
}

#[async_trait::async_trait]
impl OutputStream for MeteredStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.failure_flag.set_on_error(self.stream.write(bytes))
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.failure_flag.set_on_error(self.stream.blocking_write_and_flush(bytes).await)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.failure_flag.set_on_error(self.stream.flush())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.failure_flag.set_on_error(self.stream.check_write())
    }

    /// Called when the guest drops the stream. Waits for the last write, so that the file is not
    /// saved truncated.
    async fn cancel(&mut self) {
        self.stream.ready().await;
        _ = self.check_write();
    }
}

#[async_trait::async_trait]
impl Pollable for MeteredStream {
    async fn ready(&mut self) {
        self.stream.ready().await;
    }
}

//! Reads the JSON events of a model's answer, within limits.
//!
//! This goes by lines and not by the rules for server-sent events, which servers bend: they leave
//! out blank lines, end without one, or send one plain JSON body.

use std::{io, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::Response;
use serde_json::Value;
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use super::error::Failed;
use crate::{tool::json, web::root_cause};

/// A local server may take minutes to load its model.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const MAX_EVENT: usize = 16 << 20;
const MAX_STREAM: usize = 64 << 20;

pub struct Events {
    lines: BoxStream<'static, Result<String, LinesCodecError>>,
    /// The lines of an event so far.
    data: String,
    /// Whether the body is one JSON value rather than events. `None` before its first line.
    is_plain: Option<bool>,
    /// Whether the server has called the next event an error.
    is_error: bool,
    pub received: usize,
    /// Whether the server has sent `[DONE]`.
    pub is_done: bool,
}

pub fn silent() -> Failed {
    Failed::broke_off("its server said nothing for five minutes")
}

pub fn too_long() -> Failed {
    Failed::broke_off("it is too long")
}

impl Events {
    pub fn of(response: Response) -> Self {
        let chunks = response
            .bytes_stream()
            .map_err(|error| io::Error::other(root_cause(&error).to_string()));
        let lines =
            FramedRead::new(StreamReader::new(chunks), LinesCodec::new_with_max_length(MAX_EVENT));
        Self {
            lines: lines.boxed(),
            data: String::new(),
            is_plain: None,
            is_error: false,
            received: 0,
            is_done: false,
        }
    }

    /// The next event, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Value>, Failed> {
        while let Some(line) = self.next_line().await? {
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.is_empty() && self.data.is_empty() {
                continue;
            }
            if *self.is_plain.get_or_insert(line.starts_with(['{', '['])) {
                self.data += line;
                continue;
            }
            let is_first = self.data.is_empty();
            match line.split_once(':').map(|(field, value)| (field, value.trim_start())) {
                Some(("data", "[DONE]")) => {
                    self.is_done = true;
                    break;
                }
                Some(("event", "error")) => {
                    self.is_error = true;
                    continue;
                }
                Some(("data", value)) if self.is_error => {
                    return Err(Failed::in_stream(&parse(value).unwrap_or_else(|_| value.into())));
                }
                Some(("data", value)) => self.data += value,
                // llama.cpp has a field of its own for errors.
                Some(("error", value)) => return Err(Failed::in_stream(&parse(value)?)),
                None if line.is_empty() => return parse(&std::mem::take(&mut self.data)).map(Some),
                _ => continue,
            }
            // Most events have one line. One that has more is read at the blank line after it.
            if is_first && let Ok(event) = parse(&self.data) {
                self.data.clear();
                return Ok(Some(event));
            }
        }
        match std::mem::take(&mut self.data) {
            rest if rest.is_empty() => Ok(None),
            rest => {
                parse(&rest).map(Some).map_err(|failed| Failed { is_transient: true, ..failed })
            }
        }
    }

    async fn next_line(&mut self) -> Result<Option<String>, Failed> {
        if self.is_done {
            return Ok(None);
        }
        let line =
            tokio::time::timeout(IDLE_TIMEOUT, self.lines.next()).await.map_err(|_| silent())?;
        let line = line.transpose().map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => too_long(),
            LinesCodecError::Io(error) => Failed::dropped(error),
        })?;
        self.received += line.as_ref().map_or(0, |line| line.len() + 1);
        if self.received > MAX_STREAM || self.data.len() > MAX_EVENT {
            Err(too_long())
        } else {
            Ok(line)
        }
    }
}

fn parse(text: &str) -> Result<Value, Failed> {
    json::weigh(text.as_bytes(), 1, json::ANSWER_MEMORY).map_err(|_| too_long())?;
    serde_json::from_str(text)
        .map_err(|error| Failed::broke_off(format!("an event is not JSON: {error}")))
}

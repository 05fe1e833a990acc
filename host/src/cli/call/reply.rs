//! What `call --json` prints.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::tool::{Content, ErrorKind, Outcome, Output};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply<'a> {
    content: Cow<'a, [Content]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a RawValue>,
    is_error: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ReplyError>,
    usage: Usage,
}

#[derive(Serialize)]
struct ReplyError {
    kind: ErrorKind,
    message: String,
}

#[derive(Default, Serialize)]
pub struct Usage {
    fuel: u64,
    millis: f64,
    memory: u64,
}

impl Reply<'_> {
    pub fn error(kind: ErrorKind, message: String, usage: Usage) -> Self {
        let content = vec![Content::Text { text: message.clone() }].into();
        Self {
            content,
            structured_content: None,
            is_error: true,
            error: Some(ReplyError { kind, message }),
            usage,
        }
    }
}

impl<'a> From<&'a Outcome> for Reply<'a> {
    fn from(Outcome { result, report, elapsed }: &'a Outcome) -> Self {
        let usage = Usage {
            fuel: report.fuel,
            millis: elapsed.as_micros() as f64 / 1000.0,
            memory: report.memory,
        };
        match result {
            Ok(Output { content, structured }) => Self {
                content: content.into(),
                structured_content: structured.as_deref(),
                is_error: false,
                error: None,
                usage,
            },
            Err(error) => Self::error(error.kind(), error.to_string(), usage),
        }
    }
}

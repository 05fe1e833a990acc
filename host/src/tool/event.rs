//! The progress and logs of a running call.

use std::{fmt, sync::Arc};

use serde::Serialize;

/// Receives a call's events. It runs on the call's own task, so it must not block.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// An event from a running call. Its text comes from the guest and is untrusted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The tool has done some of its work.
    Progress {
        /// How much, in any unit.
        done: f64,
        /// How much there is, in the same unit.
        total: Option<f64>,
        /// What it is doing.
        message: Option<String>,
    },
    /// The tool logged a message.
    Log {
        /// Its severity.
        level: Level,
        /// What it said.
        message: String,
    },
    /// One of the tool's HTTP requests got a response, was refused or failed.
    Request {
        /// Such as `GET`.
        method: String,
        /// Where it went.
        url: String,
        /// The status of the response, or why there is none.
        status: Result<u16, String>,
    },
}

impl Event {
    /// The most bytes of any one text in an event.
    pub(crate) const MAX_TEXT: usize = 8 << 10;
}

/// The severity of a log message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// Normal operation.
    Info,
    /// Something odd that did not stop the call.
    Warn,
    /// Something that went wrong.
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

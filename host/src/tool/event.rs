//! The progress and logs of a running call.

use std::{fmt, sync::Arc};

use serde::Serialize;

/// Receives a call's events. It runs on the call's own task, so it must not block.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

/// News from a call under way. Its text is the guest's, and not to be trusted.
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
        /// How much it matters.
        level: Level,
        /// What it said.
        message: String,
    },
    /// An HTTP request of the tool's has been answered, refused or lost.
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

/// How much a log message matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Detail for the plugin's author.
    Debug,
    /// The ordinary course of a call.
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

//! Why a call failed, and what to do about it.

use std::{fmt, time::Duration};

use bytesize::ByteSize;
use humantime::format_duration;
use serde::Serialize;

use super::{ConfigTable, Suggestion};
use crate::grant::Refusal;

/// The class of a failure, as `call --json` spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No tool has the name.
    UnknownTool,
    /// The arguments do not fit the schema, or the tool refused them.
    InvalidArguments,
    /// The tool reported a failure.
    ToolFailed,
    /// The call, or something that it tried, was not allowed.
    Denied,
    /// The guest did too much work.
    OutOfFuel,
    /// The call took too long.
    Timeout,
    /// The guest took too much memory, or too many handles.
    OutOfMemory,
    /// The result exceeds the output limit.
    OutputTooLarge,
    /// The guest crashed.
    Trap,
    /// The caller gave up.
    Cancelled,
    /// Too many calls were running or waiting.
    Busy,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What went wrong in a call. The message has no subject: it follows the tool's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// No tool has the name.
    #[error("is not a tool. {0}")]
    UnknownTool(Suggestion),
    /// The name may belong to a plugin or server that is not available, for this reason.
    #[error("is not available: {0}")]
    Unavailable(String),
    /// What is wrong with the arguments.
    #[error("got invalid arguments: {0}")]
    InvalidArguments(String),
    /// The arguments exceed this many bytes.
    #[error("got arguments larger than its limit of {}", ByteSize(*.0))]
    ArgumentsTooLarge(u64),
    /// The error message that the tool returned.
    #[error("failed: {0}")]
    Failed(String),
    /// What was refused.
    #[error("was denied: {0}")]
    Denied(String),
    /// The guest burned this much fuel.
    #[error("ran out of fuel at its limit of {0}")]
    OutOfFuel(u64),
    /// The tool's own timeout passed.
    #[error("was stopped at its time limit of {}", format_duration(*.0))]
    Timeout(Duration),
    /// The deadline in the call's context passed.
    #[error("was stopped at its caller's deadline")]
    DeadlinePassed,
    /// The guest asked for more than this many bytes.
    #[error("ran out of memory at its limit of {}", ByteSize(*.0))]
    OutOfMemory(u64),
    /// All calls together, with the instances that keep state, hold about this many bytes.
    #[error("was refused memory, because all calls together may have {}. Try again later, or raise `total_memory` under [limits] in the config", ByteSize(*.0))]
    HostOutOfMemory(u64),
    /// The guest held this many streams, files and the like.
    #[error(
        "ran out of handles: it held {0} at once. The plugin has to drop those it is done with"
    )]
    OutOfHandles(usize),
    /// The result exceeds this many bytes.
    #[error("returned more than its output limit of {}", ByteSize(*.0))]
    OutputTooLarge(u64),
    /// How the guest crashed.
    #[error("crashed: {0}")]
    Trap(String),
    /// The caller gave up.
    #[error("was cancelled")]
    Cancelled,
    /// Too many calls were running and waiting.
    #[error(
        "was not started, because too many calls are under way. Try again later, or raise `concurrency` or `queue` under [limits] in the config"
    )]
    Busy,
    /// A stateful plugin already has instances for this many callers, which is the limit.
    #[error(
        "was not started, because its plugin already keeps state for {0} other callers. Try again later"
    )]
    TooManyCallers(usize),
    /// This many of the caller's calls are already waiting for its instance of a stateful plugin.
    #[error(
        "was not started, because {0} of your calls already wait for this plugin, which runs them one at a time. Try again later"
    )]
    TooManyWaiting(usize),
}

impl Failure {
    /// The class of this failure.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::UnknownTool(_) | Self::Unavailable(_) => ErrorKind::UnknownTool,
            Self::InvalidArguments(_) | Self::ArgumentsTooLarge(_) => ErrorKind::InvalidArguments,
            Self::Failed(_) => ErrorKind::ToolFailed,
            Self::Denied(_) => ErrorKind::Denied,
            Self::OutOfFuel(_) => ErrorKind::OutOfFuel,
            Self::Timeout(_) | Self::DeadlinePassed => ErrorKind::Timeout,
            Self::OutOfMemory(_) | Self::HostOutOfMemory(_) | Self::OutOfHandles(_) => {
                ErrorKind::OutOfMemory
            }
            Self::OutputTooLarge(_) => ErrorKind::OutputTooLarge,
            Self::Trap(_) => ErrorKind::Trap,
            Self::Cancelled => ErrorKind::Cancelled,
            Self::Busy | Self::TooManyCallers(_) | Self::TooManyWaiting(_) => ErrorKind::Busy,
        }
    }

    /// A hint naming the config key that raises the limit. Empty if no limit caused this failure.
    pub(crate) fn how_to_raise_limit(&self, table: &ConfigTable) -> String {
        let key = match self {
            Self::OutOfFuel(_) => "fuel",
            Self::Timeout(_) => "timeout",
            Self::OutOfMemory(_) => "memory",
            Self::ArgumentsTooLarge(_) | Self::OutputTooLarge(_) => "output",
            _ => return String::new(),
        };
        format!(". To allow more, raise `limits.{key}` under {table} in the config.")
    }
}

/// A call that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallError {
    /// The tool's key, or the name that matched none.
    pub tool: String,
    /// Where the config sets the tool's limits and grants.
    pub(crate) table: Option<ConfigTable>,
    /// What went wrong.
    pub failure: Failure,
    /// Refused accesses or missing grants that may explain the failure.
    pub refusals: Box<[Refusal]>,
    /// Whether the caller's instance of a plugin that keeps state was dropped.
    pub state_lost: bool,
}

impl CallError {
    pub(crate) fn new(tool: String, failure: Failure) -> Self {
        Self { tool, table: None, failure, refusals: Box::default(), state_lost: false }
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.failure.kind()
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.tool, self.failure)?;
        if let Some(table) = &self.table {
            f.write_str(&self.failure.how_to_raise_limit(table))?;
            // Unless the kind is `denied`, these are guesses: no refusal was observed.
            let lead = if self.kind() == ErrorKind::Denied {
                "It was refused"
            } else {
                "It may have needed"
            };
            for refusal in &self.refusals {
                write!(f, "\n{lead} {refusal}.")?;
                if let Some(line) = refusal.config_fix() {
                    // The suggested line for a closed file repeats the existing grants, so it
                    // replaces the user's line.
                    let verb =
                        if matches!(refusal, Refusal::Closed { .. }) { "set" } else { "add" };
                    write!(
                        f,
                        " To allow that, the user can {verb} this under {table} in the config: {line}"
                    )?;
                }
            }
        }
        if self.state_lost {
            f.write_str("\nThe plugin's state is lost: the next call starts afresh.")?;
        }
        Ok(())
    }
}

impl std::error::Error for CallError {}

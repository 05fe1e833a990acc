//! How a run ended.

use std::fmt;

use super::{Message, ModelError, Usage};

/// The result of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answer {
    /// The text of the agent's last reply.
    pub text: String,
    /// Why the run ended.
    pub stop: Stop,
    /// The messages that the run added to the history, starting with the input.
    pub messages: Vec<Message>,
    /// The tokens used.
    pub usage: Usage,
}

/// Why a run ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The agent has answered.
    Done,
    /// The agent reached this limit on model requests.
    MaxSteps(u32),
    /// The agent and its sub-agents exceeded this limit on tool calls.
    MaxToolCalls(u32),
    /// A reply was cut at this many tokens.
    MaxTokens(u32),
    /// The run was cancelled.
    Cancelled,
    /// A request to the model failed.
    Model(ModelError),
    /// The journal failed with this error message.
    Journal(String),
}

impl Stop {
    /// Its name in JSON.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::MaxSteps(_) => "max_steps",
            Self::MaxToolCalls(_) => "max_tool_calls",
            Self::MaxTokens(_) => "max_output_tokens",
            Self::Cancelled => "cancelled",
            Self::Model(_) => "model_error",
            Self::Journal(_) => "server_error",
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => write!(f, "the agent has answered"),
            Self::MaxSteps(steps) => write!(
                f,
                "the agent has used its {steps} steps. To allow more, raise its `maxSteps`"
            ),
            Self::MaxToolCalls(calls) => write!(
                f,
                "the run has used its {calls} tool calls. To allow more, raise `max_tool_calls` under [run] in the config"
            ),
            Self::MaxTokens(tokens) => write!(
                f,
                "the reply was cut at {tokens} tokens. To allow more, raise the agent's `maxTokens`, or the limit in its model's `extra`"
            ),
            Self::Cancelled => write!(f, "the run was cancelled"),
            Self::Model(error) => error.fmt(f),
            Self::Journal(error) => write!(f, "the conversation cannot be kept: {error}"),
        }
    }
}

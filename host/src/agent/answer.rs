//! How a run ended.

use std::fmt;

use super::{Message, ModelError, Usage};

/// How a run went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Answer {
    /// The last thing that the agent said.
    pub text: String,
    /// Why it ended.
    pub stop: Stop,
    /// What was added to the history, starting with the input.
    pub messages: Vec<Message>,
    /// What it took.
    pub usage: Usage,
}

/// Why a run ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The agent has answered.
    Done,
    /// Its model has been asked this often.
    MaxSteps(u32),
    /// It and its sub-agents asked for more calls than this.
    MaxToolCalls(u32),
    /// A reply was cut at this many tokens.
    MaxTokens(u32),
    /// Its owner gave up.
    Cancelled,
    /// Its model failed.
    Model(ModelError),
    /// Its journal failed, with these words.
    Journal(String),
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
                "the reply was cut at {tokens} tokens. To allow more, raise the agent's `maxTokens`"
            ),
            Self::Cancelled => write!(f, "the run was cancelled"),
            Self::Model(error) => error.fmt(f),
            Self::Journal(error) => write!(f, "the conversation cannot be kept: {error}"),
        }
    }
}

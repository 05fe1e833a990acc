//! Why an agent gave no answer.

use super::Answer;
use crate::{
    host::{BindError, LookupError},
    load::LoadError,
    tool::Collision,
};

/// Why an agent gave no answer. All variants but `Stopped` occur before any model request.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// A plugin that the agent needs failed to load.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// There is no such agent.
    #[error(transparent)]
    Lookup(#[from] LookupError),
    /// The agent refers to something that does not exist, or its definition is invalid.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// Some of the agent's tools are unavailable. Holds the agent's name and the reason.
    #[error("the agent `{0}` cannot have all of its tools: {1}")]
    Unserved(String, String),
    /// The config has no model for the named agent.
    #[error(
        "there is no model for the agent `{0}`. Add one to the config, such as:\n[model.default]\nurl = \"http://127.0.0.1:11434/v1\"\nname = \"qwen3\""
    )]
    NoModel(String),
    /// The model cannot be used. Holds the model's name and the reason.
    #[error("the model `{0}` cannot be used: {1}")]
    Model(String, String),
    /// The run stopped before the agent finished its answer.
    #[error("{}", .0.stop)]
    Stopped(Box<Answer>),
}

impl From<Collision> for AgentError {
    fn from(collision: Collision) -> Self {
        Self::Bind(collision.into())
    }
}

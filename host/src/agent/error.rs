//! Why an agent gave no answer.

use super::Answer;
use crate::{
    host::{BindError, LookupError},
    load::LoadError,
    tool::Collision,
};

/// Why an agent gave no answer. All but the last come before any request to a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// A plugin that it names does not load.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// There is no such agent.
    #[error(transparent)]
    Lookup(#[from] LookupError),
    /// It names what is not there, or cannot work as it is defined.
    #[error(transparent)]
    Bind(#[from] BindError),
    /// The agent of this name needs tools that cannot be had, for this reason.
    #[error("the agent `{0}` cannot have all of its tools: {1}")]
    Unserved(String, String),
    /// The config has no model for the agent of this name.
    #[error(
        "there is no model for the agent `{0}`. Add one to the config, such as:\n[model.default]\nurl = \"http://127.0.0.1:11434/v1\"\nname = \"qwen3\""
    )]
    NoModel(String),
    /// The model of this name cannot be used, for this reason.
    #[error("the model `{0}` cannot be used: {1}")]
    Model(String, String),
    /// The run ended before the agent did.
    #[error("{}", .0.stop)]
    Stopped(Box<Answer>),
}

impl From<Collision> for AgentError {
    fn from(collision: Collision) -> Self {
        Self::Bind(collision.into())
    }
}

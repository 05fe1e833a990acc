//! What the caller of a run supplies.

use std::{error::Error, sync::Arc};

use async_trait::async_trait;

use super::{Approver, Message, ToolCall};
use crate::tool::{Caller, CancellationToken};

/// The terms of a run. The default is the local caller, with no history and nobody to approve a call.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// Whose run it is.
    pub caller: Caller,
    /// What was said before.
    pub history: Vec<Message>,
    /// Stops it at any depth. Dropping its future does too.
    pub cancellation: CancellationToken,
    /// Decides on calls that would change something. Without one, the answer is no.
    pub approver: Option<Arc<dyn Approver>>,
    /// Is told of what happens. It must not block.
    pub observer: Option<Observer>,
    /// Keeps each step as it ends.
    pub journal: Option<Arc<dyn Journal>>,
}

pub(super) type Observer = Arc<dyn Fn(Event<'_>) + Send + Sync>;

impl Run {
    /// Sets [`caller`](Self::caller).
    pub fn with_caller(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    /// Sets [`approver`](Self::approver).
    pub fn with_approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Sets [`observer`](Self::observer).
    pub fn with_observer(self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Sets [`cancellation`](Self::cancellation).
    pub fn with_cancellation(self, cancellation: CancellationToken) -> Self {
        Self { cancellation, ..self }
    }
}

/// Keeps a run's messages as they come, so that a crash loses no tool's result that a model has seen.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Keeps a reply together with the results of its calls. An error ends the run.
    async fn keep(&self, step: &[Message]) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// News from a run. Its text is a model's or a tool's, and not to be trusted.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// More of what the first agent says.
    Text(&'a str),
    /// An agent calls a tool.
    Call {
        /// The agent's full name.
        agent: &'a str,
        /// How many agents are above it.
        depth: u32,
        /// What it asks for.
        call: &'a ToolCall,
    },
    /// That call has ended.
    Result {
        /// The agent's full name.
        agent: &'a str,
        /// How many agents are above it.
        depth: u32,
        /// What it asked for.
        call: &'a ToolCall,
        /// What its model is told.
        content: &'a str,
        /// Whether the call failed or was refused.
        is_error: bool,
    },
}

//! The options of a run, and the events that it reports.

use std::{error::Error, sync::Arc};

use async_trait::async_trait;

use super::{Approver, LeftOut, Message, ToolCall};
use crate::tool::{Caller, CancellationToken};

/// The options of a run. The default is the local caller, with no history and no approver.
#[derive(Default)]
#[non_exhaustive]
pub struct Run {
    /// The user that the run acts for.
    pub caller: Caller,
    /// The earlier messages of the conversation.
    pub history: Vec<Message>,
    /// Cancels the run and its sub-agents. Dropping the run's future does too.
    pub cancellation: CancellationToken,
    /// Decides on calls that would change something. Without an approver, they are denied.
    pub approver: Option<Arc<dyn Approver>>,
    /// Receives the run's events. It must not block.
    pub observer: Option<RunObserver>,
    /// Saves each step as it ends.
    pub journal: Option<Arc<dyn Journal>>,
}

pub(super) type RunObserver = Arc<dyn Fn(Event<'_>) + Send + Sync>;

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

/// Saves a run's messages step by step, so that a crash loses no tool result that the model has
/// seen.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Saves a reply together with the results of its calls. An error ends the run.
    async fn keep(&self, step: &[Message]) -> Result<(), Box<dyn Error + Send + Sync>>;
}

/// An event from a run. Its text comes from a model or a tool, and is untrusted.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The next chunk of the top-level agent's reply.
    Text(&'a str),
    /// Part of a conversation no longer goes to the model. The run's messages stay whole.
    LeftOut {
        /// The agent's full name.
        agent: &'a str,
        /// What is left out from this request on.
        left_out: LeftOut,
    },
    /// An agent calls a tool.
    Call {
        /// The agent's full name.
        agent: &'a str,
        /// The agent's nesting depth: 0 for the top-level agent.
        depth: u32,
        /// The tool call.
        call: &'a ToolCall,
    },
    /// A tool call has ended.
    Result {
        /// The agent's full name.
        agent: &'a str,
        /// The agent's nesting depth: 0 for the top-level agent.
        depth: u32,
        /// The tool call.
        call: &'a ToolCall,
        /// The result text that the model gets.
        content: &'a str,
        /// Whether the call failed or was refused.
        is_error: bool,
    },
}

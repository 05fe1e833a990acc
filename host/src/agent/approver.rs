//! Asks whether a call that changes something may go ahead.

use async_trait::async_trait;
use serde_json::Value;

use crate::tool::Entry;

/// Decides on a run's calls that write, update or destroy, at any depth.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Whether the call may go ahead. This is dropped, as a no, at `approval_timeout`.
    async fn approves(&self, question: Question<'_>) -> bool;

    /// Whether it can take only one question at a time. A question's time starts when it is asked.
    fn takes_turns(&self) -> bool {
        false
    }
}

/// A call that waits for approval.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Question<'a> {
    /// The full name of the agent that makes it.
    pub agent: &'a str,
    /// The call's id.
    pub id: &'a str,
    /// The tool.
    pub tool: &'a Entry,
    /// Exactly what the tool will get.
    pub arguments: &'a Value,
}

/// Says yes to everything.
#[derive(Debug, Clone, Copy)]
pub struct ApproveAll;

#[async_trait]
impl Approver for ApproveAll {
    async fn approves(&self, _: Question<'_>) -> bool {
        true
    }
}

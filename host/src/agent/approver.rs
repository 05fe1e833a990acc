//! Approval of tool calls that change something.

use async_trait::async_trait;
use serde_json::Value;

use crate::tool::Entry;

/// Decides on a run's calls that write, update or destroy, at any depth.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Whether the call may go ahead. After `approval_timeout` the future is dropped and the call
    /// is denied.
    async fn approves(&self, question: Question<'_>) -> bool;

    /// Whether questions must be asked one at a time. Waiting in line does not count toward a
    /// question's timeout.
    fn takes_turns(&self) -> bool {
        false
    }
}

/// A call that waits for approval.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Question<'a> {
    /// The full name of the calling agent.
    pub agent: &'a str,
    /// The call's id.
    pub id: &'a str,
    /// The tool.
    pub tool: &'a Entry,
    /// Exactly what the tool will get.
    pub arguments: &'a Value,
}

/// Approves every call.
#[derive(Debug, Clone, Copy)]
pub struct ApproveAll;

#[async_trait]
impl Approver for ApproveAll {
    async fn approves(&self, _: Question<'_>) -> bool {
        true
    }
}

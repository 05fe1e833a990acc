//! What an agent's call has to pass: the budget, approval for any change, its turn, and the run's timeout.

use std::{future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;

use super::{clock::Clock, order::Position, run::State};
use crate::tool::{Admission, Effect, Entry, Failure};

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

/// The admission of one call.
pub struct Gate {
    pub run: Arc<State>,
    pub agent: String,
    pub id: String,
    pub is_in_budget: bool,
    pub position: Position,
    /// The timeouts of this call, and of the sub-agents that it is under.
    pub clocks: Vec<Arc<Clock>>,
}

#[async_trait]
impl Admission for Gate {
    async fn admit(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        self.approve(tool, arguments).await?;
        self.position.reached().await;
        Ok(())
    }

    async fn interrupt(&self, tool: &Entry) -> Failure {
        match self.clocks.last().filter(|_| !has_own_timeout(tool)) {
            Some(clock) => clock.runs_for(self.run.limits.tool_timeout).await,
            None => pending().await,
        }
        Failure::Timeout(self.run.limits.tool_timeout)
    }
}

/// Other tools, such as sub-agents and inline tools, have the run's `tool_timeout`.
pub fn has_own_timeout(tool: &Entry) -> bool {
    tool.limits().timeout < Duration::MAX
}

impl Gate {
    async fn approve(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        let deny = |why: &str| Err(Failure::Denied(why.to_owned()));
        if !self.is_in_budget {
            return deny("the run has made all of the tool calls that it may");
        }
        if tool.definition().effect == Effect::Read {
            return Ok(());
        }
        let Some(approver) = &self.run.approver else {
            return deny("it needs approval, and there is nobody here to ask");
        };
        // Someone who answers one question at a time is asked in the model's order.
        if approver.takes_turns() {
            self.position.reached().await;
        }
        let _paused: Vec<_> = self.clocks.iter().map(|clock| clock.pause()).collect();
        let _turn = if approver.takes_turns() { Some(self.run.asking.lock().await) } else { None };
        let question = Question { agent: &self.agent, id: &self.id, tool, arguments };
        match tokio::time::timeout(self.run.limits.approval_timeout, approver.approves(question))
            .await
        {
            Ok(true) => Ok(()),
            Ok(false) => deny("the user did not approve it"),
            Err(_) => deny("the user did not approve it in time"),
        }
    }
}

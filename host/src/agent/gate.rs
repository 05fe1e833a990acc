//! The checks on an agent's tool call: call budget, approval, ordering and timeout.

use std::{
    any::Any,
    future::pending,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use serde_json::Value;

use super::{Question, order::Position, state::Scope};
use crate::tool::{Admission, CallContext, Effect, Entry, Failure};

/// Admits one of a model's tool calls, and any calls nested in it.
pub struct Gate {
    /// The calling agent's scope, with this call's own timer last in `timers`.
    pub scope: Scope,
    pub agent: String,
    pub id: String,
    /// Whether the model's call fit the budget. Counted up front, in the order of the reply.
    pub is_in_budget: bool,
    pub position: Position,
    /// Set once the model's own call has reached the gate. Any later call is a nested one.
    pub has_admitted: AtomicBool,
}

#[async_trait]
impl Admission for Gate {
    async fn admit(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        self.approve(tool, arguments).await?;
        self.position.reached().await;
        Ok(())
    }

    async fn interrupt(&self, tool: &Entry) -> Failure {
        let limit = match has_own_timeout(tool) {
            true => tool.limits().timeout,
            false => self.scope.run.limits.tool_timeout,
        };
        match self.scope.timers.last().filter(|_| self.keeps_time(tool)) {
            Some(timer) => timer.sleep_unpaused(limit).await,
            None => pending().await,
        }
        Failure::Timeout(limit)
    }

    /// A native tool can make calls that wait for approval, and that wait is not its time.
    fn keeps_time(&self, tool: &Entry) -> bool {
        tool.tool.is_native()
    }
}

/// Tools without a timeout, such as sub-agents and inline tools, get the run's `tool_timeout`.
pub fn has_own_timeout(tool: &Entry) -> bool {
    tool.limits().timeout < Duration::MAX
}

impl Gate {
    /// The scope for a sub-agent started by this call. `None` if the call is not part of a run.
    pub fn subagent_scope(context: &CallContext) -> Option<Scope> {
        let gate = (context.admission.as_deref()? as &dyn Any).downcast_ref::<Self>()?;
        Some(Scope { context: context.clone(), ..gate.scope.clone() })
    }

    async fn approve(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        let deny = |why: &str| Err(Failure::Denied(why.to_owned()));
        let is_nested = self.has_admitted.swap(true, Ordering::Relaxed);
        if !(if is_nested { self.scope.run.count_call() } else { self.is_in_budget }) {
            return deny("the run has made all of the tool calls that it may");
        }
        if tool.definition().effect == Effect::Read {
            return Ok(());
        }
        let Some(approver) = &self.scope.run.approver else {
            return deny("it needs approval, and there is nobody here to ask");
        };
        // An approver that takes one question at a time gets them in the order of the reply.
        if approver.takes_turns() {
            self.position.reached().await;
        }
        let _paused: Vec<_> = self.scope.timers.iter().map(|timer| timer.pause()).collect();
        let _approver_lock = if approver.takes_turns() {
            Some(self.scope.run.approver_lock.lock().await)
        } else {
            None
        };
        let question = Question { agent: &self.agent, id: &self.id, tool, arguments };
        match tokio::time::timeout(
            self.scope.run.limits.approval_timeout,
            approver.approves(question),
        )
        .await
        {
            Ok(true) => Ok(()),
            Ok(false) => deny("the user did not approve it"),
            Err(_) => deny("the user did not approve it in time"),
        }
    }
}

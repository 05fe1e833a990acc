//! What an agent's call has to pass: the budget, approval for any change, its turn, and the run's timeout.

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

/// The admission of one of a model's calls, and of any call that this call makes in turn.
pub struct Gate {
    /// The calling agent's scope, with this call's own timeout as the last clock.
    pub scope: Scope,
    pub agent: String,
    pub id: String,
    /// Whether the budget had room for the model's call. It was counted in the model's order.
    pub is_in_budget: bool,
    pub position: Position,
    /// Whether the model's own call has come, so that any further one is nested in it.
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
        match self.scope.clocks.last().filter(|_| !has_own_timeout(tool)) {
            Some(clock) => clock.runs_for(self.scope.run.limits.tool_timeout).await,
            None => pending().await,
        }
        Failure::Timeout(self.scope.run.limits.tool_timeout)
    }
}

/// Other tools, such as sub-agents and inline tools, have the run's `tool_timeout`.
pub fn has_own_timeout(tool: &Entry) -> bool {
    tool.limits().timeout < Duration::MAX
}

impl Gate {
    /// The scope for an agent that the call with this context starts, if that call is part of a run.
    pub fn scope_under(context: &CallContext) -> Option<Scope> {
        let gate = (context.admission.as_deref()? as &dyn Any).downcast_ref::<Self>()?;
        Some(Scope { context: context.clone(), ..gate.scope.clone() })
    }
    async fn approve(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        let deny = |why: &str| Err(Failure::Denied(why.to_owned()));
        let is_nested = self.has_admitted.swap(true, Ordering::Relaxed);
        if !(if is_nested { self.scope.run.spend() } else { self.is_in_budget }) {
            return deny("the run has made all of the tool calls that it may");
        }
        if tool.definition().effect == Effect::Read {
            return Ok(());
        }
        let Some(approver) = &self.scope.run.approver else {
            return deny("it needs approval, and there is nobody here to ask");
        };
        // Someone who answers one question at a time is asked in the model's order.
        if approver.takes_turns() {
            self.position.reached().await;
        }
        let _paused: Vec<_> = self.scope.clocks.iter().map(|clock| clock.pause()).collect();
        let _turn =
            if approver.takes_turns() { Some(self.scope.run.asking.lock().await) } else { None };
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

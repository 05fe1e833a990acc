//! The state that a run shares with its sub-agents.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Approver, Event, Stop, Usage, clock::PausableTimer, terms::RunObserver};
use crate::{
    config::RunConfig,
    tool::{CallContext, CancellationToken},
};

/// The context of one agent within a run.
#[derive(Clone)]
pub struct Scope {
    pub run: Arc<RunState>,
    /// Inherited by the agent's calls: the caller, the cancellation token and the depth.
    pub context: CallContext,
    /// The timeouts of the enclosing calls, outermost first.
    pub timers: Vec<Arc<PausableTimer>>,
}

/// What a run shares with all of its sub-agents.
pub struct RunState {
    pub limits: RunConfig,
    pub cancellation: CancellationToken,
    pub approver: Option<Arc<dyn Approver>>,
    /// Held while an approver that takes one question at a time is being asked.
    pub approver_lock: tokio::sync::Mutex<()>,
    pub observer: Option<RunObserver>,
    pub call_count: AtomicU64,
    pub call_ids: Mutex<HashSet<String>>,
    pub usage: Mutex<Usage>,
}

impl RunState {
    pub fn emit(&self, event: Event<'_>) {
        self.observer.iter().for_each(|observer| observer(event));
    }

    /// Counts a call, and says whether the budget had room for it.
    pub fn count_call(&self) -> bool {
        self.call_count.fetch_add(1, Ordering::Relaxed) < self.limits.max_tool_calls.into()
    }

    /// The reason to stop every agent in the run, if there is one.
    pub fn stop_reason(&self) -> Option<Stop> {
        let is_overspent =
            self.call_count.load(Ordering::Relaxed) > self.limits.max_tool_calls.into();
        (self.cancellation.is_cancelled().then_some(Stop::Cancelled))
            .or(is_overspent.then_some(Stop::MaxToolCalls(self.limits.max_tool_calls)))
    }

    /// Some model servers send no call ids, or reuse them across replies.
    pub fn make_unique(&self, id: &mut String) {
        let mut taken = self.call_ids.lock();
        while id.is_empty() || !taken.insert(id.clone()) {
            // Mistral takes only ids of nine letters and digits.
            *id = std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        }
    }
}

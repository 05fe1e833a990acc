//! The state that a run shares with its sub-agents.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{Approver, Event, Stop, Usage, clock::Clock, terms::Observer};
use crate::{
    config::RunConfig,
    tool::{CallContext, CancellationToken},
};

/// Where in a run an agent is.
#[derive(Clone)]
pub struct Scope {
    pub run: Arc<RunState>,
    /// What its calls inherit: the caller, the cancellation and the depth.
    pub context: CallContext,
    /// The timeouts of the calls that it is under.
    pub clocks: Vec<Arc<Clock>>,
}

/// What a run shares with all of its sub-agents.
pub struct RunState {
    pub limits: RunConfig,
    pub cancellation: CancellationToken,
    pub approver: Option<Arc<dyn Approver>>,
    /// Held while an approver that takes one question at a time is being asked.
    pub asking: tokio::sync::Mutex<()>,
    pub observer: Option<Observer>,
    pub calls_asked: AtomicU64,
    pub call_ids: Mutex<HashSet<String>>,
    pub usage: Mutex<Usage>,
}

impl RunState {
    pub fn tell(&self, event: Event<'_>) {
        self.observer.iter().for_each(|observer| observer(event));
    }

    /// Counts a call, and says whether the budget had room for it.
    pub fn spend(&self) -> bool {
        self.calls_asked.fetch_add(1, Ordering::Relaxed) < self.limits.max_tool_calls.into()
    }

    /// Why no agent of this run may go on, if none may.
    pub fn halt(&self) -> Option<Stop> {
        let is_overspent =
            self.calls_asked.load(Ordering::Relaxed) > self.limits.max_tool_calls.into();
        (self.cancellation.is_cancelled().then_some(Stop::Cancelled))
            .or(is_overspent.then_some(Stop::MaxToolCalls(self.limits.max_tool_calls)))
    }

    /// Some servers give no ids, or the same ones in each reply.
    pub fn make_unique(&self, id: &mut String) {
        let mut taken = self.call_ids.lock();
        while id.is_empty() || !taken.insert(id.clone()) {
            *id = format!("call_{:016x}", fastrand::u64(..));
        }
    }
}

//! The resources that a plugin may access, opened once at load, and the per-call record of their use.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{ComponentError, files::Preopens, total_memory::TotalMemory};
use crate::{
    config::Isolation,
    grant::{Grants, Need, Refusal},
    tool::{CancellationToken, HostFunction, Limits},
    web::Clients,
};

const MAX_REFUSALS: usize = 8;

/// The limits, grants and settings that the user has configured for a plugin.
#[derive(Clone, PartialEq)]
pub struct PluginPolicy {
    pub limits: Limits,
    pub isolation: Option<Isolation>,
    pub grants: Grants,
    /// The granted variables that are set, with their values.
    pub env: Vec<(String, String)>,
    /// Every host function of the embedding program, whether or not it is granted to this plugin.
    pub functions: Arc<BTreeMap<String, HostFunction>>,
    /// The plugin's settings, as a JSON object.
    pub settings: String,
    /// The needs that the plugin declares but was not granted.
    pub unmet: Vec<Need>,
}

/// The resources granted to a plugin. The default grants nothing, and is used to run `describe`.
#[derive(Default)]
pub struct Access {
    pub grants: Grants,
    pub preopens: Preopens,
    pub env: Vec<(String, String)>,
    /// The plugin's settings as a JSON object. Empty during `describe`.
    pub settings: String,
    pub functions: Arc<BTreeMap<String, HostFunction>>,
    pub clients: Arc<Clients>,
    pub total_memory: Arc<TotalMemory>,
}

impl Access {
    pub fn open(
        policy: &PluginPolicy,
        clients: Arc<Clients>,
        total_memory: Arc<TotalMemory>,
    ) -> Result<Self, ComponentError> {
        let PluginPolicy { grants, env, functions, settings, .. } = policy.clone();
        Ok(Self {
            preopens: Preopens::open(&grants)?,
            env,
            settings,
            functions,
            clients,
            total_memory,
            grants,
        })
    }
}

/// Tracks the current call's refusals and bytes written. Streams and requests share the ledger, and
/// a stateful instance's streams outlive their call, so it belongs to the instance and is reset for
/// each call.
#[derive(Default)]
pub struct CallLedger {
    refusals: Mutex<Vec<Refusal>>,
    write_limit: AtomicU64,
    written: AtomicU64,
    /// Cancelled when the call ends, to abort HTTP requests that are still in flight.
    ended: Mutex<CancellationToken>,
}

impl CallLedger {
    pub fn begin_call(&self, write_limit: u64) {
        self.write_limit.store(write_limit, Ordering::Relaxed);
        self.written.store(0, Ordering::Relaxed);
    }

    pub fn end_call(&self) -> Vec<Refusal> {
        std::mem::take(&mut *self.ended.lock()).cancel();
        std::mem::take(&mut self.refusals.lock())
    }

    pub fn call_ended(&self) -> CancellationToken {
        self.ended.lock().clone()
    }

    pub fn refuse(&self, refusal: Refusal) {
        let mut refusals = self.refusals.lock();
        if refusals.len() < MAX_REFUSALS && !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }

    /// Counts `bytes` against the write limit. If they do not fit, records a refusal and returns false.
    pub fn try_charge_write(&self, bytes: u64) -> bool {
        let limit = self.write_limit.load(Ordering::Relaxed);
        let add = |written: u64| written.checked_add(bytes).filter(|&total| total <= limit);
        let fits = self.written.try_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if !fits {
            self.refuse(Refusal::Written(limit));
        }
        fits
    }
}

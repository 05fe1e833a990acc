//! What a plugin can reach, opened once at load, and what one call has done with it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use super::{ComponentError, Terms, files::Preopens};
use crate::{
    grant::{Grants, Refusal},
    tool::{CancellationToken, HostFunction},
    web::Clients,
};

const MAX_REFUSALS: usize = 8;

/// The default is no access at all, which is what `describe` runs with.
#[derive(Default)]
pub struct Access {
    pub grants: Grants,
    pub preopens: Preopens,
    pub env: Vec<(String, String)>,
    /// A JSON object, once the plugin is loaded.
    pub settings: String,
    pub functions: Arc<BTreeMap<String, HostFunction>>,
    pub clients: Arc<Clients>,
}

impl Access {
    pub fn open(terms: &Terms, clients: Arc<Clients>) -> Result<Self, ComponentError> {
        let Terms { grants, functions, settings, .. } = terms.clone();
        let env = grants
            .env
            .iter()
            .filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
            .collect();
        Ok(Self { preopens: Preopens::open(&grants)?, env, settings, functions, clients, grants })
    }
}

/// The account of the call under way. Streams and requests hold it too, and a lasting instance's
/// streams outlive their call, so it belongs to the instance and is reset for each call.
#[derive(Default)]
pub struct Ledger {
    refusals: Mutex<Vec<Refusal>>,
    write_limit: AtomicU64,
    written: AtomicU64,
    /// Stops the requests that are still under way when the call ends.
    ended: Mutex<CancellationToken>,
}

impl Ledger {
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

    /// Counts `bytes` as written, unless that would pass the limit.
    pub fn may_write(&self, bytes: u64) -> bool {
        let limit = self.write_limit.load(Ordering::Relaxed);
        let add = |written: u64| written.checked_add(bytes).filter(|&total| total <= limit);
        let fits = self.written.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if !fits {
            self.refuse(Refusal::Written(limit));
        }
        fits
    }
}

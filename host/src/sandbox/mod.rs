//! Runs WebAssembly components. No other module names a wasmtime type.
//!
//! Work is done in the earliest of three phases that can do it: once for the host (`engine`), once
//! for each component (`load`, `code`), and once for each call (`instance`).

mod access;
mod bindings;
mod cache;
mod callers;
mod code;
mod console;
mod engine;
mod error;
mod fault;
mod files;
mod instance;
mod load;
mod manifest;
mod meter;
mod needs;
mod network;
mod plain;
mod provider;
mod source;
mod state;

use std::{
    any::Any,
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Weak},
};

use blake3::Hash;
use parking_lot::Mutex;

pub use cache::CacheError;
use cache::CompileCache;
pub(crate) use cache::FOLDER as CACHE_FOLDER;
use engine::Engines;
pub use error::ComponentError;
pub(crate) use load::{Component, Wanted};
pub(crate) use provider::Terms;
pub(crate) use source::Source;

use crate::{
    tool::{Share, Slots},
    web::Clients,
};

/// Called with a plugin's name when its component starts to compile. The returned guard is dropped
/// when compilation ends.
pub(crate) type CompileHook = Arc<dyn Fn(&str) -> Box<dyn Any> + Send + Sync>;

/// Loaded components by config table heading and content digest, so that a reload reuses unchanged
/// components.
type LoadedComponents = HashMap<(Arc<str>, Hash), Weak<Component>>;

/// The engines, compile cache, concurrency slots and HTTP clients shared by all components of one host.
pub(crate) struct Sandbox {
    engines: Engines,
    cache: Option<CompileCache>,
    slots: Slots,
    clients: Arc<Clients>,
    loaded: Mutex<LoadedComponents>,
    on_compile: Option<CompileHook>,
}

impl Sandbox {
    /// Creates a sandbox with no compile cache. The instance pool is sized to the concurrency of
    /// `slots`.
    pub fn new(slots: Slots, on_compile: Option<CompileHook>) -> Result<Self, ComponentError> {
        Ok(Self {
            engines: Engines::new(slots.concurrency())?,
            cache: None,
            slots,
            clients: Arc::default(),
            loaded: Mutex::default(),
            on_compile,
        })
    }

    /// One plugin's share of the concurrency slots. `table` is the heading of the plugin's config
    /// table.
    pub fn share(&self, table: &str) -> Arc<Share> {
        self.slots.share(table)
    }

    pub fn clients(&self) -> &Arc<Clients> {
        &self.clients
    }

    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    /// Enables the compile cache, stored under `folder`.
    pub fn open_cache(&mut self, folder: PathBuf) -> Result<(), CacheError> {
        self.cache = Some(CompileCache::open(&folder, self.engines.fingerprint())?);
        Ok(())
    }
}

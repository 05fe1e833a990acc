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

use cache::Cache;
pub use cache::CacheError;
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

/// Is told that the named component is being compiled. What it returns is dropped when that ends.
pub(crate) type CompileHook = Arc<dyn Fn(&str) -> Box<dyn Any> + Send + Sync>;

/// Components by plugin and content, so that a reload keeps those that are unchanged.
type InUse = HashMap<(Arc<str>, Hash), Weak<Component>>;

/// What all the components of one host share.
pub(crate) struct Sandbox {
    engines: Engines,
    cache: Option<Cache>,
    slots: Slots,
    clients: Arc<Clients>,
    loaded: Mutex<InUse>,
    on_compile: Option<CompileHook>,
}

impl Sandbox {
    /// A sandbox with no cache. Its pool holds as many instances as `slots` lets run.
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

    /// The slots of the plugin whose table in the config has this heading.
    pub fn share(&self, table: &str) -> Arc<Share> {
        self.slots.share(table)
    }

    pub fn clients(&self) -> &Arc<Clients> {
        &self.clients
    }

    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    /// Keeps compiled code under `folder`.
    pub fn open_cache(&mut self, folder: PathBuf) -> Result<(), CacheError> {
        self.cache = Some(Cache::open(&folder, self.engines.fingerprint())?);
        Ok(())
    }
}

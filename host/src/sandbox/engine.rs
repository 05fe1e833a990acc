//! The wasmtime engines, and the imports that they provide to guests.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    num::NonZeroUsize,
    sync::{Arc, OnceLock},
};

use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig,
    component::{HasSelf, Linker},
};

use super::{ComponentError, bindings::host, files, network, state::InstanceState};
use crate::tool::Limiter;

/// Zeroing this many bytes is faster than returning the pages to the OS and faulting them in again.
const KEEP_RESIDENT: usize = 2 << 20;
/// The capacity of one pool slot. A Rust guest has 3 core instances, and a Python guest has 14.
const CORE_INSTANCES_PER_SLOT: u32 = 64;
const TABLES_PER_SLOT: u32 = 4;
const TABLE_ELEMENTS: usize = 1 << 20;
/// Rust's panic machinery alone uses about a dozen frames.
const BACKTRACE_FRAMES: usize = 48;

/// Two engines that run the same compiled code.
///
/// The pooling engine serves only instances that live for one call. Everything else uses the
/// on-demand engine, and so does a call that finds the pool full. That happens only while calls
/// are paused, or after a reload has raised `concurrency`.
pub struct Engines {
    on_demand: Runtime,
    pooled: OnceLock<Option<Runtime>>,
    slots: u32,
    /// Counts the instances in the pool.
    pub pool_places: Arc<Limiter>,
}

/// An engine, and its lazily built linker.
pub struct Runtime {
    pub engine: Engine,
    linker: OnceLock<Result<Linker<InstanceState>, String>>,
}

impl Engines {
    pub fn new(slots: usize) -> Result<Self, ComponentError> {
        let on_demand = Runtime::new(&config())
            .map_err(|error| ComponentError::Engine(format!("{error:#}")))?;
        Ok(Self {
            on_demand,
            pooled: OnceLock::new(),
            slots: u32::try_from(slots).unwrap_or(u32::MAX),
            pool_places: Limiter::new(slots),
        })
    }

    pub fn on_demand(&self) -> &Runtime {
        &self.on_demand
    }

    /// The pooling engine, or `None` if the system cannot reserve enough address space for the pool.
    pub fn pooled(&self) -> Option<&Runtime> {
        let create = || Runtime::new(config().allocation_strategy(pool(self.slots))).ok();
        self.pooled.get_or_init(|| if has_address_space() { create() } else { None }).as_ref()
    }

    /// A hash that differs between engines whose compiled code is incompatible.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.on_demand.engine.precompile_compatibility_hash().hash(&mut hasher);
        hasher.finish()
    }
}

impl Runtime {
    fn new(config: &Config) -> wasmtime::Result<Self> {
        Ok(Self { engine: Engine::new(config)?, linker: OnceLock::new() })
    }

    pub fn linker(&self) -> Result<&Linker<InstanceState>, ComponentError> {
        let linker =
            self.linker.get_or_init(|| link(&self.engine).map_err(|error| format!("{error:#}")));
        linker.as_ref().map_err(|message| ComponentError::Engine(message.clone()))
    }
}

fn config() -> Config {
    let mut config = Config::new();
    // Timeouts take effect at fuel yields, so guests do not also pay for epoch checks.
    config.consume_fuel(true);
    // Only WASI 0.3 needs concurrency support, and it doubles the cost of creating an instance.
    config.concurrency_support(false);
    config.wasm_backtrace_max_frames(NonZeroUsize::new(BACKTRACE_FRAMES));
    if !has_address_space() {
        // Use explicit bounds checks, since 4 GiB cannot be reserved for each memory.
        config
            .memory_reservation(0)
            .memory_guard_size(64 << 10)
            .memory_reservation_for_growth(16 << 20);
    }
    config
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .max_memories_per_component(1)
        .total_memories(slots)
        .max_core_instances_per_component(CORE_INSTANCES_PER_SLOT)
        .total_core_instances(slots.saturating_mul(CORE_INSTANCES_PER_SLOT))
        .max_tables_per_component(TABLES_PER_SLOT)
        .total_tables(slots.saturating_mul(TABLES_PER_SLOT))
        .table_elements(TABLE_ELEMENTS)
        .linear_memory_keep_resident(KEEP_RESIDENT)
        .table_keep_resident(KEEP_RESIDENT)
        .pagemap_scan(Enabled::Auto);
    pool
}

fn has_address_space() -> bool {
    #[cfg(unix)]
    if rustix::process::getrlimit(rustix::process::Resource::As).current.is_some() {
        return false;
    }
    cfg!(target_pointer_width = "64")
}

fn link(engine: &Engine) -> wasmtime::Result<Linker<InstanceState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    // The file and network imports below override parts of wasmtime's WASI implementation.
    linker.allow_shadowing(true);
    files::add_to_linker(&mut linker)?;
    network::add_to_linker(&mut linker)?;
    host::add_to_linker::<_, HasSelf<InstanceState>>(&mut linker, |state| state)?;
    Ok(linker)
}

//! One running copy of a component.

use std::sync::Arc;

use wasmtime::Store;

use super::{
    access::Access,
    bindings::{Plugin, PluginPre, toolkit},
    fault,
    state::{CallTerms, MAX_HANDLES, State, YieldBetweenHostCalls},
};
use crate::tool::{Call, Failure, Limits, Output, Report};

/// A guest yields, and so can be stopped, each time it has burned this much: 0.1 ms or so.
const FUEL_SLICE: u64 = 500_000;
/// What one transfer to the host may hold beyond the output limit, so that a small limit does not
/// break ordinary WASI calls.
const TRANSFER_ALLOWANCE: usize = 1 << 20;

/// A component that is linked, and ready to be instantiated.
pub type Linked = PluginPre<State>;

pub struct Instance {
    store: Store<State>,
    /// `None` until the first call, whose limits cover the guest's start-up code too.
    exports: Option<Plugin>,
}

impl Instance {
    pub fn new(linked: &Linked, access: Arc<Access>, limits: &Limits) -> Self {
        let mut store = Store::new(linked.engine(), State::new(access, limits));
        store.limiter(|state| &mut state.memory);
        store.call_hook_async(YieldBetweenHostCalls);
        store.set_hostcall_fuel(
            usize::try_from(limits.output).unwrap_or(usize::MAX).saturating_add(TRANSFER_ALLOWANCE),
        );
        // Leaves room for the handles to resources that the guest defines itself.
        store.set_max_component_handles(MAX_HANDLES * 8);
        Self { store, exports: None }
    }

    pub async fn describe(
        &mut self,
        linked: &Linked,
        limits: &Limits,
    ) -> Result<toolkit::Manifest, Failure> {
        let describe = async |guest: &toolkit::Guest, store: &mut Store<State>| {
            guest.call_describe(store).await
        };
        self.run(linked, limits, &mut Report::default(), describe).await
    }

    /// The outer error is a fault, after which the instance must not be used again.
    pub async fn call(
        &mut self,
        linked: &Linked,
        limits: &Limits,
        call: Call<'_>,
        only_reads: bool,
        report: &mut Report,
    ) -> Result<Result<Output, Failure>, Failure> {
        let observer = call.context.observer.clone();
        self.store.data_mut().begin_call(CallTerms {
            observer,
            only_reads,
            write_limit: limits.written,
        });
        let invoke = async |guest: &toolkit::Guest, store: &mut Store<State>| {
            guest.call_call(store, &call.tool.name, call.json).await
        };
        Ok(match self.run(linked, limits, report, invoke).await? {
            Ok(output) => output.try_into(),
            Err(error) => Err(fault::from_error(error, self.store.data(), limits)),
        })
    }

    async fn run<T>(
        &mut self,
        linked: &Linked,
        limits: &Limits,
        report: &mut Report,
        export: impl AsyncFnOnce(&toolkit::Guest, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        let Self { store, exports } = self;
        let metered = Metered { store, report, fuel: limits.fuel };
        let result = async {
            let metered = metered;
            metered.store.fuel_async_yield_interval(Some(FUEL_SLICE))?;
            metered.store.set_fuel(limits.fuel)?;
            let exports = match exports {
                Some(exports) => exports,
                None => exports.insert(linked.instantiate_async(&mut *metered.store).await?),
            };
            export(exports.toolcrib_plugin_toolkit(), metered.store).await
        };
        result
            .await
            .map_err(|error| fault::from_trap(&error, store.data(), limits, &report.console))
    }
}

/// Fills in the report however the call ends, which may be by its future being dropped.
struct Metered<'a> {
    store: &'a mut Store<State>,
    report: &'a mut Report,
    fuel: u64,
}

impl Drop for Metered<'_> {
    fn drop(&mut self) {
        self.report.fuel = self.store.get_fuel().map_or(0, |left| self.fuel.saturating_sub(left));
        self.store.data_mut().end_call(self.report);
    }
}

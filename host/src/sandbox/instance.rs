//! One running copy of a component.

use std::sync::Arc;

use wasmtime::Store;

use super::{
    access::Access,
    bindings::{Plugin, PluginPre, toolkit},
    fault,
    plain::Plain,
    state::{BetweenHostCalls, CallTerms, MAX_HANDLES, State},
};
use crate::tool::{Call, Failure, Limits, Output, Report};

/// A guest yields, and so can be stopped, each time it has burned this much: 0.1 ms or so.
const FUEL_SLICE: u64 = 500_000;
/// What one transfer to the host may hold beyond the output limit, so that a small limit does not
/// break ordinary WASI calls.
const TRANSFER_ALLOWANCE: usize = 1 << 20;

/// A component that is linked, and ready to be instantiated.
pub enum Linked {
    Toolkit(PluginPre<State>),
    Plain(Plain),
}

impl Linked {
    pub fn skipped(&self) -> &[String] {
        match self {
            Self::Toolkit(_) => &[],
            Self::Plain(plain) => &plain.skipped,
        }
    }
}

/// The guest is instantiated in its first call, whose limits so cover its start-up code too.
pub struct Instance {
    store: Store<State>,
    toolkit: Option<Plugin>,
    plain: Option<wasmtime::component::Instance>,
}

impl Instance {
    pub fn new(linked: &Linked, access: Arc<Access>, limits: &Limits) -> Self {
        let engine = match linked {
            Linked::Toolkit(pre) => pre.engine(),
            Linked::Plain(plain) => plain.pre.engine(),
        };
        let mut store = Store::new(engine, State::new(access, limits));
        store.limiter(|state| &mut state.memory);
        store.call_hook_async(BetweenHostCalls);
        store.set_hostcall_fuel(largest_transfer(limits, 1));
        // Leaves room for the handles to resources that the guest defines itself.
        store.set_max_component_handles(MAX_HANDLES * 8);
        Self { store, toolkit: None, plain: None }
    }

    pub async fn describe(
        &mut self,
        pre: &PluginPre<State>,
        limits: &Limits,
    ) -> Result<toolkit::Manifest, Failure> {
        let describe = async |store: &mut Store<State>| {
            started(&mut self.toolkit, pre, store).await?.call_describe(store).await
        };
        run(&mut self.store, limits, &mut Report::default(), describe).await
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
        let (caller, observer) = (call.context.caller.clone(), call.context.observer.clone());
        self.store.data_mut().begin_call(CallTerms {
            caller,
            observer,
            only_reads,
            write_limit: limits.written,
        });
        let result = match linked {
            Linked::Toolkit(pre) => {
                let invoke = async |store: &mut Store<State>| {
                    let guest = started(&mut self.toolkit, pre, store).await?;
                    let answer = guest.call_call(&mut *store, &call.tool.name, call.json).await?;
                    Ok((answer, store.data_mut().finish_files().await?))
                };
                let (answer, saved) = run(&mut self.store, limits, report, invoke).await?;
                unless_unsaved(answer.map_err(Failure::from).and_then(Output::try_from), saved)
            }
            Linked::Plain(plain) => self.call_plain(plain, limits, call, report).await?,
        };
        // A guest may turn a refused allocation into an error of its own.
        Ok(result.map_err(|failure| {
            if self.store.data().memory.refused {
                Failure::OutOfMemory(limits.memory)
            } else {
                failure
            }
        }))
    }

    async fn call_plain(
        &mut self,
        plain: &Plain,
        limits: &Limits,
        call: Call<'_>,
        report: &mut Report,
    ) -> Result<Result<Output, Failure>, Failure> {
        let function = plain
            .function(&call.tool.name)
            .ok_or_else(|| Failure::Failed("its component has no such function".to_owned()))?;
        let arguments = match function.arguments(call.arguments) {
            Ok(arguments) => arguments,
            Err(invalid) => return Ok(Err(invalid)),
        };
        self.store.set_hostcall_fuel(largest_transfer(limits, function.expansion()));
        let invoke = async |store: &mut Store<State>| {
            let instance = match self.plain {
                Some(instance) => instance,
                None => *self.plain.insert(plain.pre.instantiate_async(&mut *store).await?),
            };
            let answer = function.call(&instance, store, &arguments).await?;
            Ok((answer, store.data_mut().finish_files().await?))
        };
        let (answer, saved) = run(&mut self.store, limits, report, invoke).await?;
        Ok(unless_unsaved(function.output(answer), saved))
    }
}

/// A guest's own failure says more than ours, but it may not claim success for a file that was lost.
fn unless_unsaved(
    answer: Result<Output, Failure>,
    saved: Result<(), Failure>,
) -> Result<Output, Failure> {
    answer.and_then(|output| saved.map(|()| output))
}

/// `expansion` is how many of the host's bytes each byte of a result takes.
fn largest_transfer(limits: &Limits, expansion: usize) -> usize {
    let bytes =
        limits.output.saturating_mul(expansion as u64).min(limits.memory).max(limits.output);
    usize::try_from(bytes).unwrap_or(usize::MAX).saturating_add(TRANSFER_ALLOWANCE)
}

async fn started<'a>(
    plugin: &'a mut Option<Plugin>,
    pre: &PluginPre<State>,
    store: &mut Store<State>,
) -> wasmtime::Result<&'a toolkit::Guest> {
    let plugin = match plugin {
        Some(plugin) => plugin,
        None => plugin.insert(pre.instantiate_async(store).await?),
    };
    Ok(plugin.toolcrib_plugin_toolkit())
}

async fn run<T>(
    store: &mut Store<State>,
    limits: &Limits,
    report: &mut Report,
    guest: impl AsyncFnOnce(&mut Store<State>) -> wasmtime::Result<T>,
) -> Result<T, Failure> {
    let metered = Metered { store, report, fuel: limits.fuel };
    let result = async {
        let metered = metered;
        metered.store.fuel_async_yield_interval(Some(FUEL_SLICE))?;
        metered.store.set_fuel(limits.fuel)?;
        guest(metered.store).await
    };
    result.await.map_err(|error| {
        report.backtrace = fault::backtrace(&error);
        fault::from_trap(&error, store.data(), limits, &report.console)
    })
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

//! A component as a provider of tools.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use super::{
    Component, ComponentError, Sandbox,
    callers::Callers,
    code::Code,
    instance::{Instance, Linked},
    load::blocking,
};
use crate::{
    config::Isolation,
    tool::{Call, Definition, Effect, Failure, Limits, Output, Provider, Report, Share, Tool},
};

/// What the user has decided for a plugin.
pub struct Terms {
    pub limits: Limits,
    pub isolation: Option<Isolation>,
}

struct WasmProvider {
    program: Arc<Program>,
    limits: Limits,
    share: Share,
    /// Present if the plugin keeps state.
    callers: Option<Callers<Instance>>,
}

/// A component, linked at its first call.
struct Program {
    sandbox: Arc<Sandbox>,
    component: Component,
    pooled: bool,
    linked: OnceLock<Linked>,
    /// Held by the blocking task itself, so that callers who give up cannot start many compiles.
    linking: Arc<tokio::sync::Mutex<()>>,
}

impl Sandbox {
    /// The tools of a component.
    pub fn tools(self: &Arc<Self>, component: Component, terms: Terms) -> Vec<Tool> {
        let stateful = terms
            .isolation
            .map_or(component.manifest.stateful, |isolation| isolation == Isolation::Caller);
        let declared = component.manifest.tools.clone();
        let program = Program {
            sandbox: self.clone(),
            component,
            pooled: !stateful,
            linked: OnceLock::new(),
            linking: Arc::default(),
        };
        let provider = Arc::new(WasmProvider {
            program: Arc::new(program),
            limits: terms.limits,
            share: self.slots.share(),
            callers: stateful.then(Callers::new),
        });
        let tools = declared.into_iter().map(|tool| {
            let definition = Definition {
                name: tool.name,
                description: tool.description,
                input: tool.input,
                output: tool.output,
                effect: tool.effect.unwrap_or(Effect::Read),
                idempotent: tool.idempotent,
                auto_inherit: tool.auto_inherit,
            };
            Tool { definition: Arc::new(definition), provider: provider.clone() }
        });
        tools.collect()
    }
}

#[async_trait]
impl Provider for WasmProvider {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn share(&self) -> Option<&Share> {
        Some(&self.share)
    }

    async fn prepare(&self) -> Result<(), Failure> {
        self.program.linked().await.map(drop)
    }

    async fn call(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure> {
        let (linked, limits) = (self.program.linked().await?, &self.limits);
        let Some(callers) = &self.callers else {
            return Instance::new(linked, limits).call(linked, limits, call, report).await?;
        };
        let mut seat = callers.seat(&call.context.caller).await?;
        let mut instance = seat.take().unwrap_or_else(|| Instance::new(linked, limits));
        // This stands if the guest faults, or if this future is dropped.
        report.state_lost = true;
        let result = instance.call(linked, limits, call, report).await?;
        report.state_lost = false;
        seat.put_back(instance);
        result
    }
}

impl Program {
    async fn linked(self: &Arc<Self>) -> Result<&Linked, Failure> {
        loop {
            if let Some(linked) = self.linked.get() {
                return Ok(linked);
            }
            let (program, turn) = (self.clone(), self.linking.clone().lock_owned().await);
            let link = blocking(move || {
                let _turn = turn;
                if program.linked.get().is_none() {
                    _ = program.linked.set(program.link()?);
                }
                Ok(())
            });
            link.await.map_err(|error| {
                Failure::Failed(format!("its plugin cannot be started: {error}"))
            })?;
        }
    }

    fn link(&self) -> Result<Linked, ComponentError> {
        let (sandbox, Component { plugin, source, digest, manifest, uncached, .. }) =
            (&self.sandbox, &self.component);
        if let Some(code) = uncached {
            return self.link_code(code);
        }
        if let Some(linked) =
            Code::cached(sandbox, digest).and_then(|code| self.link_code(&code).ok())
        {
            return Ok(linked);
        }
        let code = Code::compile(sandbox, plugin, source, digest)?;
        if let Some((cache, code)) = sandbox.cache.as_ref().zip(code.in_memory()) {
            // The call can go on without the cache, and the next load that needs it will say so.
            _ = cache.store(digest, manifest, code);
        }
        self.link_code(&code)
    }

    fn link_code(&self, code: &Code) -> Result<Linked, ComponentError> {
        let engines = &self.sandbox.engines;
        let pooled = self.pooled.then(|| code.link(engines.pooled()?).ok()).flatten();
        pooled.map_or_else(|| code.link(engines.plain()), Ok)
    }
}

//! A component as a provider of tools.

use std::{
    collections::HashSet,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;

use super::{
    Component, ComponentError, Sandbox,
    access::Access,
    callers::Callers,
    code::Code,
    instance::{Instance, Linked},
    load::blocking,
};
use crate::{
    config::Isolation,
    grant::{Grant, Grants, Need, Refusal},
    tool::{Call, Definition, Effect, Failure, Limits, Output, Provider, Report, Share, Tool},
};

/// What the user has decided for a plugin.
pub struct Terms {
    pub limits: Limits,
    pub isolation: Option<Isolation>,
    pub grants: Grants,
    /// A JSON object.
    pub settings: String,
    /// What the plugin asks for and was not given.
    pub unmet: Vec<Need>,
}

struct WasmProvider {
    program: Arc<Program>,
    digest: String,
    access: Arc<Access>,
    unmet: Vec<Need>,
    /// The tools that declare `read`, and are held to it.
    readers: HashSet<String>,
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
    pub fn tools(
        self: &Arc<Self>,
        component: Component,
        terms: Terms,
    ) -> Result<Vec<Tool>, ComponentError> {
        let stateful = terms
            .isolation
            .map_or(component.manifest.stateful, |isolation| isolation == Isolation::Caller);
        let declared = component.manifest.tools.clone();
        let digest = component.digest.to_string();
        let access = Arc::new(Access::open(terms.grants, terms.settings, self.clients.clone())?);
        let readers = declared
            .iter()
            .filter(|tool| tool.effect == Some(Effect::Read))
            .map(|tool| tool.name.clone())
            .collect();
        let program = Program {
            sandbox: self.clone(),
            component,
            pooled: !stateful,
            linked: OnceLock::new(),
            linking: Arc::default(),
        };
        let provider = Arc::new(WasmProvider {
            program: Arc::new(program),
            digest,
            access,
            unmet: terms.unmet,
            readers,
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
                effect: provider.access.grants.effect(tool.effect, stateful),
                idempotent: tool.idempotent,
                auto_inherit: tool.auto_inherit,
            };
            Tool { definition: Arc::new(definition), provider: provider.clone() }
        });
        Ok(tools.collect())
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

    fn digest(&self) -> Option<&str> {
        Some(&self.digest)
    }

    async fn prepare(&self) -> Result<(), Failure> {
        self.program.linked().await.map(drop)
    }

    async fn call(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure> {
        let unmet = |optional| {
            self.unmet
                .iter()
                .filter(move |need| need.optional == optional)
                .map(|need| Refusal::Unmet(Box::new(need.clone())))
        };
        report.refusals.extend(unmet(false));
        if !report.refusals.is_empty() {
            return Err(Failure::Denied(
                "its plugin lacks a grant that it needs. `toolcrib allow` can give it".to_owned(),
            ));
        }
        let result = self.run(call, report).await;
        if let Err(Failure::Failed(_) | Failure::Trap(_)) = result {
            // The guest simply does without these, so the host sees no refusal.
            let is_unseen = |refusal: &Refusal| matches!(refusal, Refusal::Unmet(need) if matches!(need.grant, Grant::Env(_) | Grant::Secret(..)));
            report.hints.extend(unmet(true).filter(is_unseen));
        }
        result
    }
}

impl WasmProvider {
    async fn run(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure> {
        let (linked, limits) = (self.program.linked().await?, &self.limits);
        let only_reads = self.readers.contains(&call.tool.name);
        let fresh = || Instance::new(linked, self.access.clone(), limits);
        let Some(callers) = &self.callers else {
            return fresh().call(linked, limits, call, only_reads, report).await?;
        };
        let mut seat = callers.seat(&call.context.caller).await?;
        let mut instance = seat.take().unwrap_or_else(fresh);
        // This stands if the guest faults, or if this future is dropped.
        report.state_lost = true;
        let result = instance.call(linked, limits, call, only_reads, report).await?;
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

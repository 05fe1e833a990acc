//! A component as a provider of tools.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock, Weak},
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
    tool::{
        Call, Definition, Effect, Failure, HostFunction, Limits, Output, Provider, Report, Share,
        Tool,
    },
};

/// What the user has decided for a plugin.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub limits: Limits,
    pub isolation: Option<Isolation>,
    pub grants: Grants,
    /// All that the embedding program has, granted or not.
    pub functions: Arc<BTreeMap<String, HostFunction>>,
    /// A JSON object.
    pub settings: String,
    /// What the plugin asks for and was not given.
    pub unmet: Vec<Need>,
}

pub struct WasmProvider {
    terms: Terms,
    program: Arc<Program>,
    digest: String,
    access: Arc<Access>,
    /// The tools that declare `read`, and are held to it.
    readers: HashSet<String>,
    share: Arc<Share>,
    /// Present if the plugin keeps state.
    callers: Option<Callers<Instance>>,
}

/// A component, linked at its first call.
struct Program {
    sandbox: Arc<Sandbox>,
    component: Arc<Component>,
    pooled: bool,
    linked: OnceLock<Linked>,
    /// Held by the blocking task itself, so that callers who give up cannot start many compiles.
    linking: Arc<tokio::sync::Mutex<()>>,
}

impl Sandbox {
    /// The tools of a component. Where it already runs on these terms, they are those of that provider.
    pub fn tools(
        self: &Arc<Self>,
        component: &Arc<Component>,
        terms: Terms,
    ) -> Result<Vec<Tool>, ComponentError> {
        let mut providers = component.providers.lock();
        providers.retain(|provider| provider.strong_count() > 0);
        let provider = match providers
            .iter()
            .filter_map(Weak::upgrade)
            .find(|provider| provider.terms == terms)
        {
            Some(running) => running,
            None => {
                let provider = Arc::new(WasmProvider::new(self, component, terms)?);
                providers.push(Arc::downgrade(&provider));
                provider
            }
        };
        let tools = component.manifest.tools.iter().cloned().map(|tool| {
            let definition = Definition {
                name: tool.name,
                description: tool.description,
                input: tool.input,
                output: tool.output,
                effect: provider.terms.grants.effect(tool.effect, provider.callers.is_some()),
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
        &self.terms.limits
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
            self.terms
                .unmet
                .iter()
                .filter(move |need| need.optional == optional)
                .map(|need| Refusal::Unmet(Box::new(need.clone())))
        };
        let grants = &self.terms.grants;
        report.refusals.extend(unmet(false));
        if !report.refusals.is_empty() {
            grants.explain(&mut report.refusals);
            let cure =
                if grants.withheld.is_empty() { ". `toolcrib allow` can give it" } else { "" };
            return Err(Failure::Denied(format!("its plugin lacks a grant that it needs{cure}")));
        }
        let result = self.run(call, report).await;
        if let Some(backtrace) = &mut report.backtrace {
            backtrace.component = self.program.component.wanted.source.path().map(Into::into);
        }
        if let Err(Failure::Failed(_) | Failure::Trap(_)) = result {
            // The guest simply does without these, so the host sees no refusal.
            let is_unseen = |refusal: &Refusal| matches!(refusal, Refusal::Unmet(need) if matches!(need.grant, Grant::Env(_) | Grant::Secret(..)));
            report.hints.extend(unmet(true).filter(is_unseen));
        }
        grants.explain(&mut report.refusals);
        grants.explain(&mut report.hints);
        result
    }
}

impl WasmProvider {
    fn new(
        sandbox: &Arc<Sandbox>,
        component: &Arc<Component>,
        terms: Terms,
    ) -> Result<Self, ComponentError> {
        let stateful = component.keeps_state(terms.isolation);
        let readers =
            component.manifest.tools.iter().filter(|tool| tool.effect == Some(Effect::Read));
        let program = Program {
            sandbox: sandbox.clone(),
            component: component.clone(),
            pooled: !stateful,
            linked: OnceLock::new(),
            linking: Arc::default(),
        };
        Ok(Self {
            program: Arc::new(program),
            digest: component.digest.to_string(),
            access: Arc::new(Access::open(&terms, sandbox.clients.clone())?),
            readers: readers.map(|tool| tool.name.clone()).collect(),
            share: sandbox.share(&component.wanted.table),
            callers: stateful.then(Callers::new),
            terms,
        })
    }

    async fn run(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure> {
        let (linked, limits) = (self.program.linked().await?, &self.terms.limits);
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
        let (sandbox, Component { wanted, digest, manifest, uncached, .. }) =
            (&self.sandbox, &*self.component);
        if let Some(code) = uncached {
            return self.link_code(code);
        }
        if let Some(linked) =
            Code::cached(sandbox, digest).and_then(|code| self.link_code(&code).ok())
        {
            return Ok(linked);
        }
        let code = Code::compile(sandbox, &wanted.plugin, &wanted.source, digest)?;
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

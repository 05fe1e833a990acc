//! Implements [`Provider`] for a Wasm component.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock, Weak},
};

use async_trait::async_trait;

use super::{
    Component, ComponentError, Sandbox,
    access::Access,
    callers::CallerInstances,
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

/// The limits, grants and settings that the user has configured for a plugin.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub limits: Limits,
    pub isolation: Option<Isolation>,
    pub grants: Grants,
    /// Every host function of the embedding program, whether or not it is granted to this plugin.
    pub functions: Arc<BTreeMap<String, HostFunction>>,
    /// The plugin's settings, as a JSON object.
    pub settings: String,
    /// The needs that the plugin declares but was not granted.
    pub unmet: Vec<Need>,
}

pub struct WasmProvider {
    terms: Terms,
    program: Arc<LazyComponent>,
    digest: String,
    access: Arc<Access>,
    /// The names of the tools that declare the effect `read`. The sandbox enforces that effect.
    read_only_tools: HashSet<String>,
    share: Arc<Share>,
    /// The per-caller instances. `None` if the plugin is stateless.
    callers: Option<CallerInstances<Instance>>,
}

/// A component that is linked lazily, on first use.
struct LazyComponent {
    sandbox: Arc<Sandbox>,
    component: Arc<Component>,
    pooled: bool,
    linked: OnceLock<Linked>,
    /// Serializes linking. The blocking task owns the guard, so that cancelled calls cannot start
    /// several compiles at once.
    linking: Arc<tokio::sync::Mutex<()>>,
}

impl Sandbox {
    /// The tools of a component. Reuses a running provider of the component if its `terms` are equal.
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
            // A missing environment variable or secret causes no refusal at run time, so report it
            // as a possible cause of the failure.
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
        let read_only_tools =
            component.manifest.tools.iter().filter(|tool| tool.effect == Some(Effect::Read));
        let program = LazyComponent {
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
            read_only_tools: read_only_tools.map(|tool| tool.name.clone()).collect(),
            share: sandbox.share(&component.wanted.table),
            callers: stateful.then(CallerInstances::new),
            terms,
        })
    }

    async fn run(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure> {
        let (linked, limits) = (self.program.linked().await?, &self.terms.limits);
        let only_reads = self.read_only_tools.contains(&call.tool.name);
        let fresh = || Instance::new(linked, self.access.clone(), limits);
        let Some(callers) = &self.callers else {
            return fresh().call(linked, limits, call, only_reads, report).await?;
        };
        let mut cell = callers.lock(&call.context.caller).await?;
        let mut instance = cell.take().unwrap_or_else(fresh);
        // Set in advance, so that it stays true if the guest faults or this future is dropped.
        report.state_lost = true;
        let result = instance.call(linked, limits, call, only_reads, report).await?;
        report.state_lost = false;
        cell.put_back(instance);
        result
    }
}

impl LazyComponent {
    async fn linked(self: &Arc<Self>) -> Result<&Linked, Failure> {
        loop {
            if let Some(linked) = self.linked.get() {
                return Ok(linked);
            }
            let (program, guard) = (self.clone(), self.linking.clone().lock_owned().await);
            let link = blocking(move || {
                let _guard = guard;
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
            // The call does not need the cache. The next load that fails to write to the cache
            // reports the error.
            _ = cache.store(digest, manifest, code);
        }
        self.link_code(&code)
    }

    fn link_code(&self, code: &Code) -> Result<Linked, ComponentError> {
        let engines = &self.sandbox.engines;
        let pooled = self.pooled.then(|| code.link(engines.pooled()?).ok()).flatten();
        pooled.map_or_else(|| code.link(engines.on_demand()), Ok)
    }
}

//! Learns what a component offers: from the cache, or else by compiling it and asking.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use blake3::Hash;
use tokio::sync::Semaphore;

use super::{
    CacheError, ComponentError, Sandbox, Source, code::Code, instance::Instance, manifest::Manifest,
};
use crate::tool::{CallContext, Limits, until};

/// Each compile uses every core, so more at once would only take memory.
const LOADS_AT_ONCE: usize = 4;

/// A component whose manifest is known. Its code is not mapped until it is called.
pub struct Component {
    pub manifest: Manifest,
    pub(super) plugin: String,
    pub(super) source: Source,
    pub(super) digest: Hash,
    /// The compiled code, where the cache did not take it.
    pub(super) uncached: Option<Code>,
    /// Why the cache did not take it.
    pub cache_error: Option<CacheError>,
}

impl Sandbox {
    /// Loads each plugin's component under that plugin's limits. The results are in the same order.
    pub async fn load(
        self: &Arc<Self>,
        wanted: Vec<(String, Source, Limits)>,
    ) -> Vec<Result<Component, ComponentError>> {
        let turns = Arc::new(Semaphore::new(LOADS_AT_ONCE));
        let mut loads = tokio::task::JoinSet::new();
        let mut results = Vec::new();
        for (position, (plugin, source, limits)) in wanted.into_iter().enumerate() {
            // A hit takes less time than handing it to another thread would.
            match source.read().map(|bytes| blake3::hash(&bytes)) {
                Err(error) => results.push((position, Err(error))),
                Ok(digest) => match self.cache.as_ref().and_then(|cache| cache.manifest(&digest)) {
                    Some(manifest) => {
                        let component = Component {
                            manifest,
                            plugin,
                            source,
                            digest,
                            uncached: None,
                            cache_error: None,
                        };
                        results.push((position, Ok(component)));
                    }
                    None => {
                        let (sandbox, turns) = (self.clone(), turns.clone());
                        loads.spawn(async move {
                            let _turn = turns.acquire().await;
                            (position, sandbox.load_cold(plugin, source, digest, limits).await)
                        });
                    }
                },
            }
            tokio::task::consume_budget().await;
        }
        if !loads.is_empty() {
            results.extend(loads.join_all().await);
            self.cache.iter().for_each(|cache| cache.trim());
        }
        results.sort_by_key(|(position, _)| *position);
        results.into_iter().map(|(_, result)| result).collect()
    }

    async fn load_cold(
        self: Arc<Self>,
        plugin: String,
        source: Source,
        digest: Hash,
        limits: Limits,
    ) -> Result<Component, ComponentError> {
        let (sandbox, name, origin) = (self.clone(), plugin.clone(), source.clone());
        let (linked, code) = blocking(move || {
            let code = Code::compile(&sandbox, &name, &origin, &digest)?;
            Ok((code.link(sandbox.engines.plain())?, code))
        })
        .await?;

        let limits = limits_to_describe(limits);
        let describe = async {
            Instance::new(&linked, Arc::default(), &limits).describe(&linked, &limits).await
        };
        let described =
            until(&CallContext::default(), Some((Instant::now(), limits.timeout)), describe).await;
        let described = described
            .map_err(|failure| ComponentError::Describe { plugin: plugin.clone(), failure })?;

        blocking(move || {
            let manifest = Manifest::try_from(described)?;
            let stored = self
                .cache
                .as_ref()
                .zip(code.in_memory())
                .map(|(cache, code)| cache.store(&digest, &manifest, code));
            let uncached = (!matches!(stored, Some(Ok(())))).then_some(code);
            Ok(Component {
                manifest,
                plugin,
                source,
                digest,
                uncached,
                cache_error: stored.and_then(Result::err),
            })
        })
        .await
    }
}

/// Limits that suit a plugin's calls may be too tight to describe it, and whether it loads must
/// not depend on whether it was cached.
fn limits_to_describe(limits: Limits) -> Limits {
    Limits {
        fuel: limits.fuel.max(1_000_000_000),
        timeout: limits.timeout.max(Duration::from_millis(200)),
        memory: limits.memory.max(64 << 20),
        output: limits.output.max(4 << 20),
        ..limits
    }
}

/// Runs `work` off the async threads. A panic of the compiler refuses that one component.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ComponentError> + Send + 'static,
) -> Result<T, ComponentError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| ComponentError::Invalid(error.to_string()))?
}

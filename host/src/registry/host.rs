//! Holds the current snapshot, and swaps it when servers or files change.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use super::{AuditError, Builder, LoadError, Snapshot, plan::Plan, resolve::resolve};
use crate::{
    files::{Inputs, Stamps},
    tool::{CallContext, CallError, Outcome, Output},
    upstream::Upstreams,
};

/// Loaded plugins, ready to be called. Clones are cheap, and share everything.
#[derive(Clone)]
pub struct Host(pub(super) Arc<Shared>);

pub(super) struct Shared {
    builder: Builder,
    upstreams: Upstreams,
    snapshot: watch::Sender<Arc<Snapshot>>,
    /// Held while its snapshot is made and published, so that an older plan never has the last word.
    plan: Mutex<Arc<Plan>>,
    /// Held for all of a reload.
    reloading: tokio::sync::Mutex<()>,
    /// What the last load looked at, whether or not it worked.
    pub stamps: Mutex<Stamps>,
    wants_servers: AtomicBool,
    connected: OnceCell<()>,
    /// Those that worked, and those that failed.
    reloads: [AtomicU64; 2],
}

/// A host's counts at one moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Calls that hold a slot.
    pub running: usize,
    /// Calls that wait for one.
    pub waiting: usize,
    /// Reloads that took over.
    pub reloads: u64,
    /// Reloads that were refused.
    pub failed_reloads: u64,
}

impl Host {
    /// Starts with no plugins, the default limits and the user's cache.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) async fn resolve(builder: Builder) -> Result<Self, LoadError> {
        Self::resolve_after(builder, None).await
    }

    /// A host that shares its sandbox, and the plugins that both have, with `before`.
    pub(crate) async fn resolve_after(
        builder: Builder,
        before: Option<&Self>,
    ) -> Result<Self, LoadError> {
        let (upstreams, inputs) = (Upstreams::default(), Inputs::default());
        let plan = resolve(&builder, &upstreams, before.map(Self::plan).as_deref(), &inputs).await;
        Ok(Self(Arc::new(Shared {
            snapshot: watch::Sender::new(Arc::new(plan.snapshot()?)),
            plan: Mutex::new(Arc::new(plan)),
            reloading: tokio::sync::Mutex::default(),
            stamps: Mutex::new(inputs.into_stamps()),
            wants_servers: AtomicBool::new(false),
            connected: OnceCell::new(),
            reloads: Default::default(),
            builder,
            upstreams,
        })))
    }

    /// The plugins and tools that are loaded now.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.snapshot.borrow().clone()
    }

    /// Each snapshot from now on.
    pub fn snapshots(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.0.snapshot.subscribe()
    }

    /// Calls a tool, by its key or wire name, as the local caller.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, CallError> {
        self.call_with(tool, arguments, &CallContext::default()).await.result
    }

    /// Calls a tool on the terms of `context`, and also tells what the call used. The call ends
    /// on the snapshot that it began on.
    pub async fn call_with(&self, tool: &str, arguments: Value, context: &CallContext) -> Outcome {
        self.snapshot().index.dispatch(tool, arguments, context).await
    }

    /// Starts the MCP servers, and waits up to 10 s for their tools. One that fails is a warning
    /// in the snapshot, and is tried again until it works. [`Builder::load`] has done this already.
    pub async fn connect(&self) -> Result<(), LoadError> {
        let connect = async || {
            if !self.0.wants_servers.swap(true, Ordering::SeqCst) {
                tokio::spawn(follow_servers(
                    Arc::downgrade(&self.0),
                    self.0.upstreams.news.subscribe(),
                ));
            }
            let plan = self.plan();
            plan.connect(|_| true).await;
            if self.has_servers() { self.0.publish(None) } else { Ok(()) }
        };
        self.0.connected.get_or_try_init(connect).await.copied()
    }

    /// Starts the MCP servers of just these plugins, and waits up to 10 s for their tools.
    pub async fn connect_only(&self, plugins: &BTreeSet<String>) -> Result<(), LoadError> {
        self.plan().connect(|name| plugins.contains(name)).await;
        self.0.publish(None)
    }

    /// Reads the config's file and the plugins again. The new snapshot takes over only if it is
    /// whole. Plugins and servers that have not changed are kept, with their state.
    ///
    /// If the file has changed, it replaces any changes that were made to the config in code.
    pub async fn reload(&self) -> Result<(), LoadError> {
        let _alone = self.0.reloading.lock().await;
        let reloaded = self.load_again().await;
        self.0.reloads[usize::from(reloaded.is_err())].fetch_add(1, Ordering::Relaxed);
        reloaded
    }

    /// How busy the host is, and how its reloads have gone.
    pub fn stats(&self) -> Stats {
        let (running, waiting) =
            self.plan().sandbox.as_ref().map_or((0, 0), |sandbox| sandbox.slots().in_use());
        let [reloads, failed_reloads] =
            self.0.reloads.each_ref().map(|count| count.load(Ordering::Relaxed));
        Stats { running, waiting, reloads, failed_reloads }
    }

    async fn load_again(&self) -> Result<(), LoadError> {
        let config = self.plan().config.read_again()?;
        let inputs = Inputs::default();
        let plan = resolve(
            &self.0.builder.clone().config(config),
            &self.0.upstreams,
            Some(&self.plan()),
            &inputs,
        )
        .await;
        *self.0.stamps.lock() = inputs.into_stamps();
        if self.0.wants_servers.load(Ordering::SeqCst) && plan.servers().next().is_some() {
            // No server of a plan that is refused anyway may start.
            plan.snapshot()?;
            plan.connect(|_| true).await;
        }
        self.0.publish(Some(plan))
    }

    /// Writes the audit log's pending lines, and reports any that could not be written. They are
    /// also written within 50 ms, and when the last clone of the host is dropped.
    pub fn flush(&self) -> Result<(), AuditError> {
        self.snapshot().audit.as_ref().map_or(Ok(()), |audit| audit.flush())
    }

    /// Lets the MCP servers end in their own way, and then does what [`flush`](Self::flush) does.
    /// Without this they are killed when the program ends.
    pub async fn close(&self) -> Result<(), AuditError> {
        let stop = |server: &Arc<crate::upstream::Server>| {
            let server = server.clone();
            async move { server.stop().await }
        };
        let stopping: tokio::task::JoinSet<_> = self.plan().servers().map(stop).collect();
        stopping.join_all().await;
        self.flush()
    }

    pub(super) fn has_servers(&self) -> bool {
        self.plan().servers().next().is_some()
    }

    /// The files that decide which config counts.
    pub(super) fn config_files(&self) -> Vec<std::path::PathBuf> {
        let builder = &self.0.builder;
        builder.config.path().map(Into::into).into_iter().chain(builder.trust_mark().ok()).collect()
    }

    pub(super) fn plan(&self) -> Arc<Plan> {
        self.0.plan.lock().clone()
    }
}

impl Shared {
    /// Makes a snapshot of `new`, or of the current plan, and swaps it in if it is whole.
    fn publish(&self, new: Option<Plan>) -> Result<(), LoadError> {
        let mut current = self.plan.lock();
        let plan = new.map_or_else(|| current.clone(), Arc::new);
        self.snapshot.send_replace(Arc::new(plan.snapshot()?));
        *current = plan;
        Ok(())
    }
}

async fn follow_servers(host: Weak<Shared>, mut news: watch::Receiver<()>) {
    while news.changed().await.is_ok() {
        let Some(host) = host.upgrade() else { return };
        // Until then, `connect` is there to be told.
        if let (Err(error), true) = (host.publish(None), host.connected.initialized()) {
            tracing::error!(
                "an MCP server's tools were not taken in: {}",
                error.to_string().escape_debug()
            );
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.snapshot()).finish()
    }
}

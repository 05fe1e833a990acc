//! Loads a host's plugins again.

use std::{pin::pin, sync::atomic::Ordering, time::Duration};

use super::{
    Host, Snapshot,
    live::{on_blocking_thread, start_servers},
};
use crate::{
    config::Config,
    files::WatchedFiles,
    load::{self, LoadError, LoadRequest, Selection},
};

/// If a reload takes longer than this, say to compile or start a server, its revocations are
/// applied without waiting for the rest.
const MAX_REVOCATION_DELAY: Duration = Duration::from_secs(1);

impl Host {
    /// Reads the config's file and the plugins again. Plugins and servers that have not changed are
    /// kept, with their state.
    ///
    /// The new snapshot is used only if the whole load succeeds. Otherwise the old one stays, minus
    /// any rights that the config or the files no longer give.
    ///
    /// If the file has changed, it replaces any changes that were made to the config in code.
    pub async fn reload(&self) -> Result<(), LoadError> {
        let _reloading = self.0.reloading.lock().await;
        let result = self.reload_or_revoke().await;
        let count = if result.is_ok() { &self.0.reloads } else { &self.0.failed_reloads };
        count.fetch_add(1, Ordering::Relaxed);
        result
    }

    /// Also loads the plugins of `selection`, unless they are already loaded.
    pub(crate) async fn select_also(&self, selection: &Selection) -> Result<(), LoadError> {
        if self.plan().request.selection == Selection::Everything {
            return Ok(());
        }
        let _reloading = self.0.reloading.lock().await;
        let request = self.plan().request.clone();
        let selection = request.selection.union(selection);
        if selection == request.selection {
            return Ok(());
        }
        self.replace(LoadRequest { selection, ..request }).await
    }

    async fn reload_or_revoke(&self) -> Result<(), LoadError> {
        let request = self.plan().request.clone();
        let old = request.project.config.clone();
        let config = match on_blocking_thread(move || old.read_again()).await {
            Ok(config) => config,
            Err(error) => {
                let old = request.project.config;
                let salvage = move || old.salvage().unwrap_or_else(|| Config::clone(&old));
                self.revoke(on_blocking_thread(salvage).await).await;
                return Err(error.into());
            }
        };
        let mut replacing = pin!(self.replace(request.with_config(config.clone())));
        let in_time = tokio::time::timeout(MAX_REVOCATION_DELAY, &mut replacing).await;
        if !matches!(in_time, Ok(Ok(()))) {
            self.revoke(config).await;
        }
        match in_time {
            Ok(result) => result,
            Err(_) => replacing.await,
        }
    }

    async fn replace(&self, request: LoadRequest) -> Result<(), LoadError> {
        let (host, old) = (self.0.clone(), self.plan());
        let audit = old.audit.clone().filter(|_| old.config.audit == request.config().audit);
        // Release the old plan, so that servers revoked during this load can shut down.
        drop(old);
        let checked = on_blocking_thread(move || {
            let inputs = WatchedFiles::default();
            let plan = load::resolve(request, &host.services, audit, &inputs);
            *host.stamps.lock() = inputs.into_stamps();
            Snapshot::check(plan)
        });
        let checked = checked.await?;
        let servers: Vec<_> = checked.plan.servers().collect();
        let has_servers = !servers.is_empty();
        if self.0.wants_servers.load(Ordering::SeqCst) {
            start_servers(&servers).await;
        }
        self.0.publish(|_| if has_servers { checked.reassemble() } else { checked });
        // `connect` may have been called since the check above, and have seen only the old plan.
        if self.0.wants_servers.load(Ordering::SeqCst) {
            self.plan().servers().for_each(|server| server.start());
        }
        Ok(())
    }

    async fn revoke(&self, config: Config) {
        let (host, old) = (self.0.clone(), self.plan());
        let Some(plan) =
            on_blocking_thread(move || load::revoke(&old, config, &host.services)).await
        else {
            return;
        };
        // A server whose variables or grants changed is a new `Upstream`, which needs starting.
        if self.0.wants_servers.load(Ordering::SeqCst) {
            plan.servers().for_each(|server| server.start());
        }
        self.0.publish(|_| Snapshot::assemble(plan.into()));
    }
}

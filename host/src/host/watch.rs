//! Reloads when a file changes.
//!
//! Polls the paths that the last load read. Unlike OS file notifications, polling works through
//! symlinks, on network and container mounts, and for folders that do not exist yet.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{Host, on_blocking_thread};
use crate::{
    files::{Stamps, stamp},
    load::LoadError,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Sleep this many times as long as a poll took, so that polling uses at most 1% of a core.
const SLEEP_FACTOR: u32 = 100;

impl Host {
    /// Reloads whenever the config or a plugin has changed and the changes have settled, and passes
    /// each result to `report`. It never returns.
    pub async fn watch(&self, mut report: impl FnMut(Result<(), LoadError>)) {
        let project = self.plan().request.project.clone();
        let (mut config, mut is_config_stale) = on_blocking_thread(move || {
            let loaded = &project.config;
            let files =
                loaded.path().map(Into::into).into_iter().chain(project.trust_mark_path().ok());
            // The config was read before it was stamped, so compare its text to catch an edit made
            // in between.
            (stamps_of(files), loaded.is_outdated())
        })
        .await;
        let (mut last, mut pause) = (Stamps::new(), POLL_INTERVAL);
        loop {
            tokio::time::sleep(pause).await;
            let mut loaded = self.0.stamps.lock().clone();
            loaded.extend(config.clone());
            let (now, took) = restamp(&loaded).await;
            pause = POLL_INTERVAL.max(took * SLEEP_FACTOR);
            if now == last && (now != loaded || is_config_stale) {
                config.iter_mut().for_each(|(path, stamp)| stamp.clone_from(&now[path]));
                // A reload that fails on the config records no stamps. Record them here, or it
                // would be retried on every poll.
                *self.0.stamps.lock() = now.clone();
                is_config_stale = false;
                report(self.reload().await);
            }
            last = now;
        }
    }
}

async fn restamp(known: &Stamps) -> (Stamps, Duration) {
    let paths: Vec<_> = known.keys().cloned().collect();
    on_blocking_thread(move || {
        let start = Instant::now();
        (stamps_of(paths), start.elapsed())
    })
    .await
}

fn stamps_of(paths: impl IntoIterator<Item = PathBuf>) -> Stamps {
    paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect()
}

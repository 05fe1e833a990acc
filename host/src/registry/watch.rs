//! Reloads when a file changes.
//!
//! It looks again at just the paths that the last load looked at. Unlike the system's notices, that
//! works through links, on network and container mounts, and for folders that do not exist yet.

use std::time::{Duration, Instant};

use super::{Host, LoadError};
use crate::files::{Stamps, stamp};

const PAUSE: Duration = Duration::from_millis(250);
/// Looking takes at most one part in this many of a core, however many files there are.
const REST_FACTOR: u32 = 100;

impl Host {
    /// Reloads whenever the config or a plugin has changed and has then been still for a moment, and
    /// tells `report` how that went. It never returns.
    pub async fn watch(&self, mut report: impl FnMut(Result<(), LoadError>)) {
        let config_files = self.config_files();
        let mut config: Stamps = config_files.into_iter().map(|path| (path, None)).collect();
        config = look(&config).await.0;
        // The config was read before it had a stamp, so only its text shows a change since then.
        let mut is_behind = {
            let loaded = &self.plan().config;
            loaded.read_again().is_ok_and(|now| now.text() != loaded.text())
        };
        let (mut last, mut pause) = (Stamps::new(), PAUSE);
        loop {
            tokio::time::sleep(pause).await;
            let mut loaded = self.0.stamps.lock().clone();
            loaded.extend(config.clone());
            let (now, took) = look(&loaded).await;
            pause = PAUSE.max(took * REST_FACTOR);
            if now == last && (now != loaded || is_behind) {
                config.iter_mut().for_each(|(path, stamp)| stamp.clone_from(&now[path]));
                // A reload that stops at the config notes nothing, and must not be tried again and again.
                *self.0.stamps.lock() = now.clone();
                is_behind = false;
                report(self.reload().await);
            }
            last = now;
        }
    }
}

async fn look(known: &Stamps) -> (Stamps, Duration) {
    let paths: Vec<_> = known.keys().cloned().collect();
    let looking = tokio::task::spawn_blocking(move || {
        let start = Instant::now();
        (paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect(), start.elapsed())
    });
    looking.await.unwrap_or_else(|_| (known.clone(), Duration::ZERO))
}

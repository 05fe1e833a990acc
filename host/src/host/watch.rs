//! Reloads when a file changes.
//!
//! It looks again at just the paths that the last load looked at. Unlike the system's notices, that
//! works through links, on network and container mounts, and for folders that do not exist yet.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{Host, off_runtime};
use crate::{
    files::{Stamps, stamp},
    load::LoadError,
};

const PAUSE: Duration = Duration::from_millis(250);
/// Looking takes at most one part in this many of a core, however many files there are.
const REST_FACTOR: u32 = 100;

impl Host {
    /// Reloads whenever the config or a plugin has changed and has then been still for a moment, and
    /// tells `report` how that went. It never returns.
    pub async fn watch(&self, mut report: impl FnMut(Result<(), LoadError>)) {
        let project = self.plan().request.project.clone();
        let (mut config, mut is_behind) = off_runtime(move || {
            let loaded = &project.config;
            let files =
                loaded.path().map(Into::into).into_iter().chain(project.trust_mark_path().ok());
            // The config was read before it had a stamp, so only its text shows a change since then.
            (stamps_of(files), !loaded.read_again().is_ok_and(|now| now.text() == loaded.text()))
        })
        .await;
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
    off_runtime(move || {
        let start = Instant::now();
        (stamps_of(paths), start.elapsed())
    })
    .await
}

fn stamps_of(paths: impl IntoIterator<Item = PathBuf>) -> Stamps {
    paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect()
}

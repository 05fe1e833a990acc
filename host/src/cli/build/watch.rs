//! Polls a plugin project for changed files.

use std::{path::Path, time::Duration};

use walkdir::{DirEntry, WalkDir};

use super::stage::PARTS;
use crate::files::{Stamps, has_extension, is_hidden, stamp};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Files and folders that builds and package managers generate.
const GENERATED: [&str; 5] = ["target", "node_modules", "venv", "__pycache__", "Cargo.lock"];

/// Stamps every file under `source` that a build may read, except those in the plugin folder.
pub fn stamp_sources(source: &Path, plugins: &Path) -> Stamps {
    let source = dunce::canonicalize(source).unwrap_or_default();
    let plugins = dunce::canonicalize(plugins).unwrap_or_default();
    let is_input = |entry: &DirEntry| {
        let is_any = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
        let is_output = entry.path() == plugins || is_any(&GENERATED);
        entry.depth() == 0 || is_any(&PARTS) || !(is_output || is_hidden(entry.path()))
    };
    let entries = WalkDir::new(source).into_iter().filter_entry(is_input).flatten();
    // If the plugin folder is the source folder, built components must not trigger a rebuild.
    let is_built = |path: &Path| path.parent() == Some(&plugins) && has_extension(path, "wasm");
    let files = entries.filter(|entry| !entry.file_type().is_dir() && !is_built(entry.path()));
    files.map(|file| (file.path().to_owned(), stamp(file.path()))).collect()
}

/// Waits until the files differ from `before` and are the same in two polls in a row.
pub async fn until_changed(source: &Path, plugins: &Path, before: Stamps) {
    let mut last = before.clone();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let now = stamp_sources(source, plugins);
        if now == last && now != before {
            return;
        }
        last = now;
    }
}

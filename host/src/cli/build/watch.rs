//! Notices saved files in a project.

use std::{path::Path, time::Duration};

use walkdir::{DirEntry, WalkDir};

use super::stage::PARTS;
use crate::files::{Stamps, has_extension, is_hidden, stamp};

const PAUSE: Duration = Duration::from_millis(200);
/// What builds and package managers write, and nobody edits.
const GENERATED: [&str; 5] = ["target", "node_modules", "venv", "__pycache__", "Cargo.lock"];

/// Every file under `source` that a build may read, other than those in the plugin folder.
pub fn look(source: &Path, plugins: &Path) -> Stamps {
    let source = dunce::canonicalize(source).unwrap_or_default();
    let plugins = dunce::canonicalize(plugins).unwrap_or_default();
    let is_input = |entry: &DirEntry| {
        let is_any = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
        let is_output = entry.path() == plugins || is_any(&GENERATED);
        entry.depth() == 0 || is_any(&PARTS) || !(is_output || is_hidden(entry.path()))
    };
    let entries = WalkDir::new(source).into_iter().filter_entry(is_input).flatten();
    // Where the plugin folder is the source itself, what is built lies among what is edited.
    let is_built = |path: &Path| path.parent() == Some(&plugins) && has_extension(path, "wasm");
    let files = entries.filter(|entry| !entry.file_type().is_dir() && !is_built(entry.path()));
    files.map(|file| (file.path().to_owned(), stamp(file.path()))).collect()
}

/// Waits until the files differ from `before` and have been still for a moment.
pub async fn until_changed(source: &Path, plugins: &Path, before: Stamps) {
    let mut last = before.clone();
    loop {
        tokio::time::sleep(PAUSE).await;
        let now = look(source, plugins);
        if now == last && now != before {
            return;
        }
        last = now;
    }
}

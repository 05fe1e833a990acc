//! Saves a change to the user's config.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use super::Project;
use crate::{Config, files};

/// The text of `document`, with the line endings that it had `before`.
pub fn text(document: &DocumentMut, before: &str) -> String {
    let edited = document.to_string();
    if before.contains("\r\n") {
        edited.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edited
    }
}

/// A config that was trusted stays so, and editing one never makes the rest of it trusted.
pub fn save(project: &Project, before: &Config, after: &Config) -> Result<()> {
    let path = before.path().context("there is no config file to write to")?;
    let was_trusted = project.builder(before.clone()).check_trust().is_ok();
    ensure!(
        fs::read_to_string(path).unwrap_or_default() == before.text(),
        "{} has changed since it was read. Run this again",
        path.display()
    );
    replace(path, after.text()).with_context(|| format!("cannot write {}", path.display()))?;
    if was_trusted {
        project
            .builder(after.clone())
            .trust()
            .context("cannot record that you trust the config")?;
    }
    Ok(())
}

pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    // It may be a link into a folder of dotfiles.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    files::replace(&path, text.as_bytes())
}

//! Assembles plugins in a hidden staging folder, then renames each into the plugin folder, so that
//! a running host never sees a half-written plugin.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Built;
use crate::files::is_hidden;

/// A project with any of these is a folder plugin.
pub const PARTS: [&str; 9] = [
    "skills",
    "SKILL.md",
    "commands",
    "agents",
    ".mcp.json",
    "mcp.json",
    "plugin.json",
    ".claude-plugin",
    ".plugin",
];
/// Marks a folder as one that a later build may replace.
const MARKER_FILE: &str = ".built-by-toolcrib";

pub struct Stage<'a> {
    plugins: &'a Path,
    staging: TempDir,
}

impl<'a> Stage<'a> {
    pub fn new(plugins: &'a Path) -> Result<Self> {
        let staging = tempfile::tempdir_in(plugins)
            .with_context(|| format!("cannot write to {}", plugins.display()))?;
        Ok(Self { plugins, staging })
    }

    pub fn add(&self, Built { name, language, source, component }: &Built) -> Result<PathBuf> {
        let file = format!("{name}.wasm");
        ensure!(
            !self.staging.path().join(&file).exists() && !self.staging.path().join(name).exists(),
            "two projects have this name. Rename one of them"
        );
        if !PARTS.iter().any(|part| source.join(part).exists()) {
            fs::copy(component, self.staging.path().join(&file))?;
            return Ok(self.staging.path().join(file));
        }
        let (folder, plugins) = (self.staging.path().join(name), self.plugins.canonicalize()?);
        fs::create_dir(&folder)?;
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            let contains_plugin_dir =
                entry.path().canonicalize().is_ok_and(|path| plugins.starts_with(path));
            // Copy everything except the source code, since skills may link to other files.
            if PARTS.contains(&&*name)
                || !(language.is_source(&name) || is_hidden(&entry.path()) || contains_plugin_dir)
            {
                copy(&entry.path(), &folder.join(entry.file_name()))?;
            }
        }
        fs::copy(component, folder.join(file))?;
        fs::write(folder.join(MARKER_FILE), "")?;
        Ok(folder)
    }

    /// Moves `staged` into the plugin folder, replacing an earlier build's file or folder.
    pub fn install(&self, name: &str, staged: &Path) -> Result<PathBuf> {
        let (folder, file) = (self.plugins.join(name), self.plugins.join(format!("{name}.wasm")));
        if folder.exists() {
            ensure!(
                folder.join(MARKER_FILE).exists(),
                "{} was not made by `toolcrib build`. Move it away first",
                folder.display()
            );
            fs::rename(&folder, self.staging.path().join(format!("{name}.old")))?;
        }
        if staged.is_dir() && file.exists() {
            fs::remove_file(&file)?;
        }
        let path = if staged.is_dir() { folder } else { file };
        fs::rename(staged, &path)?;
        Ok(path)
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    ensure!(!from.is_symlink(), "{} is a link. Put a copy in its place", from.display());
    if !from.is_dir() {
        return fs::copy(from, to)
            .map(drop)
            .with_context(|| format!("cannot copy {}", from.display()));
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))
    })
}

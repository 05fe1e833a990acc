//! A lockfile and its config, which are changed in memory and saved once the change is known to load.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item, Value};

use crate::{
    Config, LoadError,
    cli::{
        ProjectOptions,
        config_file::{self, ProjectLock},
        terminal,
    },
    config::{LOCK_NAME, Lock, Pin},
    host::Snapshot,
    install::Installer,
    load::trust::{self, Renewal},
    project::Dirs,
    tool::Suggestion,
};

pub struct Pins {
    pub lock: Lock,
    pub config: Config,
    pub installer: Installer,
    path: PathBuf,
    as_read: (Lock, Config),
}

impl Pins {
    /// Reads both files in order to change them, which no other command can until the lock is dropped.
    pub fn lock(project: &ProjectOptions) -> Result<(ProjectLock, Self)> {
        let (lock, config) = config_file::lock(project)?;
        // A stranger's link must not have us change the file that it leads to.
        if config.path().is_some_and(Path::is_symlink) || config.resolve(LOCK_NAME).is_symlink() {
            trust::require(&project.request(config.clone()))?;
        }
        Ok((lock, Self::beside(config)?))
    }

    pub fn beside(config: Config) -> Result<Self> {
        let path = config.resolve(LOCK_NAME);
        let lock = Lock::read(&path).map_err(LoadError::from)?;
        let dirs = Dirs::of_user().context("there is nowhere to keep plugins. Set HOME")?;
        let as_read = (lock.clone(), config.clone());
        Ok(Self { lock, config, installer: Installer::new(&dirs), path, as_read })
    }

    pub fn get(&self, name: &str) -> Result<&Pin> {
        self.lock.plugin.get(name).with_context(|| {
            let suggestion = Suggestion::new(name, self.lock.plugin.keys().map(String::as_str));
            format!("{} has no plugin `{name}`. {suggestion}", self.path.display())
        })
    }

    /// Pins a plugin, and puts it in the config's list, if there is one.
    pub fn add(&mut self, name: &str, pin: Pin) -> Result<()> {
        self.lock.plugin.insert(name.to_owned(), pin);
        if self
            .config
            .plugins
            .as_ref()
            .is_none_or(|list| list.iter().any(|entry| entry.name == name))
        {
            return Ok(());
        }
        self.edit(|document| match &mut document["plugins"] {
            Item::ArrayOfTables(list) => list.push([("name", name)].into_iter().collect()),
            list => list.as_array_mut().into_iter().for_each(|list| list.push(name)),
        })
    }

    /// Takes a plugin out of both files. Returns what its table held, if it had one.
    pub fn remove(&mut self, name: &str) -> Result<Option<String>> {
        self.get(name)?;
        self.lock.plugin.remove(name);
        let is_other = |entry: Option<&Value>| entry.and_then(Value::as_str) != Some(name);
        self.edit(|document| {
            match document.get_mut("plugins") {
                Some(Item::ArrayOfTables(list)) => {
                    list.retain(|entry| is_other(entry.get("name").and_then(Item::as_value)))
                }
                Some(Item::Value(Value::Array(list))) => list.retain(|entry| {
                    is_other(entry.as_inline_table().map_or(Some(entry), |table| table.get("name")))
                }),
                _ => {}
            }
            let table = document.get_mut("plugin")?.as_table_like_mut()?.remove(name)?;
            Some(DocumentMut::from(table.into_table().ok()?).to_string())
        })
    }

    fn edit<T>(&mut self, change: impl FnOnce(&mut DocumentMut) -> T) -> Result<T> {
        let mut document: DocumentMut = self.config.text().parse()?;
        let result = change(&mut document);
        let text = config_file::text(&document, self.config.text());
        self.config = self.config.with_text(text).map_err(LoadError::from)?;
        Ok(result)
    }

    /// What the project would have once this is saved.
    pub async fn resolve(&self, project: &ProjectOptions) -> Result<Arc<Snapshot>, LoadError> {
        trust::require(&project.request(self.as_read.1.clone()))?;
        // A copy does not count as found, so the new pins are not compared with the old trust.
        let config = self.config.with_text(self.config.text().to_owned())?;
        let builder = project.builder(config).lock(self.lock.clone()).for_review();
        Ok(builder.resolve().await?.snapshot())
    }

    pub async fn review(&self, project: &ProjectOptions) -> Result<Arc<Snapshot>, LoadError> {
        self.resolve(project).await.inspect_err(|_| terminal::note("note", "nothing was changed"))
    }

    pub fn save(&self, project: &ProjectOptions, alone: &ProjectLock) -> Result<()> {
        let (lock, config) = &self.as_read;
        ensure!(
            Lock::read(&self.path).is_ok_and(|now| now == *lock),
            "{} has changed since it was read. Run this again",
            self.path.display()
        );
        config_file::ensure_unchanged(config)?;
        let moved =
            self.lock.plugin.iter().filter(|(name, pin)| lock.plugin.get(*name) != Some(pin));
        let names = moved.clone().map(|(name, _)| name.clone());
        let mut renewal = Renewal::begin(&project.request(config.clone()), names);
        moved.for_each(|(_, pin)| renewal.accept_source(&pin.source));
        let after = project.builder(self.config.clone()).lock(self.lock.clone());
        config_file::renew(alone, renewal, &after.request, config.is_found())?;
        let written = if self.lock.plugin.is_empty() {
            fs::remove_file(&self.path)
        } else {
            config_file::replace(&self.path, &self.lock.to_string())
        };
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        if self.config.text() == config.text() {
            Ok(())
        } else {
            config_file::write(alone, &self.config)
        }
    }
}

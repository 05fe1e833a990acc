//! What to load, and how.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Cause, Host, LoadError, Problem, discover::Found};
use crate::{
    config::{Audit, CallLimits, Config, Dirs, Lock, PluginConfig},
    sandbox::CompileHook,
    tool::{Caller, HostFunction, Recorder, names},
};

/// Among the names of the only plugins to load, all that the config lists. No plugin has a colon in its name.
pub(crate) const LISTED: &str = ":listed";

/// Collects what a [`Host`] is to load. Nothing is read until [`load`](Self::load).
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    pub(super) folder: Option<Folder>,
    pub(super) lock: Option<Lock>,
    pub(super) paths: Vec<PathBuf>,
    pub(super) components: Vec<(String, Arc<[u8]>)>,
    pub(super) dirs: Option<Dirs>,
    pub(super) workspace: PathBuf,
    pub(super) functions: Arc<BTreeMap<String, HostFunction>>,
    pub(super) recorders: Vec<Arc<dyn Recorder>>,
    pub(super) cache: Option<PathBuf>,
    /// Whether `TOOLCRIB_CACHE` was ignored.
    pub(super) has_relative_cache: bool,
    pub(super) overrides: CallLimits,
    pub(super) only_for: Option<String>,
    pub(crate) only_plugins: Option<BTreeSet<String>>,
    /// Whether what the user has yet to supply is only a warning.
    pub(super) is_lenient: bool,
    pub(super) is_for_paths_alone: bool,
    pub(super) on_compile: Option<CompileHook>,
}

#[derive(Clone)]
pub(super) enum Folder {
    /// `plugins` beside the config, which need not exist yet.
    Default,
    Named(PathBuf),
}

impl Default for Builder {
    fn default() -> Self {
        let moved =
            std::env::var_os("TOOLCRIB_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let has_relative_cache = moved.as_deref().is_some_and(Path::is_relative);
        let (moved, dirs) = (moved.filter(|path| path.is_absolute()), Dirs::of_user());
        Self {
            config: Config::default(),
            folder: None,
            lock: None,
            paths: Vec::new(),
            components: Vec::new(),
            functions: Arc::default(),
            recorders: Vec::new(),
            cache: moved.or_else(|| Some(dirs.as_ref()?.cache.clone())),
            has_relative_cache,
            dirs,
            workspace: PathBuf::new(),
            overrides: CallLimits::default(),
            only_for: None,
            only_plugins: None,
            is_lenient: false,
            is_for_paths_alone: false,
            on_compile: None,
        }
    }
}

impl Builder {
    /// Sets the limits and the plugins' options.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Loads the plugins in `folder`, which must exist: all of them, unless the config has a list.
    pub fn plugin_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(Folder::Named(folder.into())), ..self }
    }

    /// Does the same for `plugins` beside the config, as the command line does.
    pub fn default_plugin_dir(self) -> Self {
        Self { folder: Some(Folder::Default), ..self }
    }

    /// Loads these pinned plugins, and not those of the lockfile beside the config.
    pub fn lock(self, lock: Lock) -> Self {
        Self { lock: Some(lock), ..self }
    }

    /// Loads the component or the plugin folder at `path`.
    pub fn plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Loads the bytes of a component as the plugin `name`.
    pub fn component(mut self, name: impl Into<String>, bytes: impl Into<Arc<[u8]>>) -> Self {
        self.components.push((name.into(), bytes.into()));
        self
    }

    /// Registers a function for the plugins that `allow.host` grants it to. It is given the tool's
    /// caller and the guest's arguments, and is dropped at the call's deadline.
    ///
    /// ```
    /// # use toolcrib::{Host, tool::Caller};
    /// let builder = Host::builder().function("orders.lookup", async |caller: Caller, id: u32| {
    ///     Ok::<_, String>(format!("order {id} of {}", caller.name()))
    /// });
    /// ```
    pub fn function<A, R, E, F>(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Caller, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        E: Display,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        Arc::make_mut(&mut self.functions).insert(name.into(), HostFunction::new(function));
        self
    }

    /// Tells `recorder` of every call, as the audit log is told.
    pub fn recorder(mut self, recorder: Arc<dyn Recorder>) -> Self {
        self.recorders.push(recorder);
        self
    }

    /// Keeps all of Toolcrib's own files under `home`, as if it were the user's home folder.
    pub fn home(self, home: impl Into<PathBuf>) -> Self {
        let dirs = Dirs::under(home.into());
        Self { cache: Some(dirs.cache.clone()), dirs: Some(dirs), ..self }
    }

    /// Sets what `${workspace}` stands for in the config. The default is the current folder.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: folder.into(), ..self }
    }

    /// Keeps compiled code under `folder`, not in `TOOLCRIB_CACHE` or the user's cache folder.
    /// Whoever can put files there can run native code, so keep it out of projects.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Keeps compiled code in memory only.
    pub fn no_cache(self) -> Self {
        Self { cache: None, ..self }
    }

    /// Changes every plugin's limits, whatever the config says.
    pub fn override_limits(self, overrides: CallLimits) -> Self {
        Self { overrides, ..self }
    }

    /// Loads only the plugins that may have `tool`, for a host that will call nothing else.
    pub fn only_for(self, tool: impl Into<String>) -> Self {
        Self { only_for: Some(tool.into()), ..self }
    }

    /// Loads `paths` and nothing else, [for review](Self::for_review). The config may speak of other plugins.
    pub fn only_paths(self, paths: Vec<PathBuf>) -> Self {
        Self {
            paths,
            folder: None,
            components: Vec::new(),
            is_for_paths_alone: true,
            ..self.for_review()
        }
    }

    /// Makes a missing grant, variable, setting or sign-in only a warning, so that the plugin can be
    /// looked at. The host is not fit to be called: such a plugin is in it without its servers.
    pub fn for_review(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// Calls `hook` with a plugin's name when it starts to compile, which can take seconds. What
    /// the hook returns is dropped when the compile ends.
    pub fn on_compile<T: Any>(self, hook: impl Fn(&str) -> T + Send + Sync + 'static) -> Self {
        Self { on_compile: Some(Arc::new(move |name| Box::new(hook(name)))), ..self }
    }

    /// Loads the plugins, or finds every reason why not, and [connects](Host::connect) to their servers.
    ///
    /// This and every call need a Tokio runtime with timers and I/O on.
    pub async fn load(self) -> Result<Host, LoadError> {
        let host = Host::resolve(self.clone()).await?;
        match &self.only_for {
            Some(tool) if host.snapshot().index.get(tool).is_ok() => Ok(host),
            // The suggestion for a wrong name needs all the right ones.
            Some(_) if !host.has_servers() => Self { only_for: None, ..self }.resolve().await,
            _ => host.connect().await.map(|()| host),
        }
    }

    /// Does what [`load`](Self::load) does, but starts no server.
    pub async fn resolve(self) -> Result<Host, LoadError> {
        Host::resolve(self).await
    }
}

impl Builder {
    pub(super) fn plugin_folder(&self) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| match folder {
            Folder::Default => self.config.plugin_dir(),
            Folder::Named(folder) => folder.clone(),
        })
    }

    /// Whether the plugin of this name, with these options, is to be loaded.
    pub(super) fn wants(&self, plugin: &str, table: &PluginConfig) -> bool {
        if let Some(wanted) = &self.only_plugins {
            return wanted.contains(plugin);
        }
        self.only_for.as_ref().is_none_or(|tool| {
            let options = table.options();
            options
                .rename
                .values()
                .chain([&options.prefix_for(plugin)])
                .any(|start| names::may_start_with(tool, start))
        })
    }

    /// Whether a plugin is wanted under the name that the user gave it, or for being in the config's list.
    pub(super) fn wants_by_name(&self, found: &Found) -> bool {
        let is_in_the_list = found.is_listed && self.config.plugins.is_some();
        self.only_plugins.as_ref().is_some_and(|wanted| {
            wanted.contains(&found.given) || (is_in_the_list && wanted.contains(LISTED))
        })
    }

    /// Where the project's own agents are, if they are to be read.
    pub(super) fn agent_folder(&self) -> Option<PathBuf> {
        self.in_project("agents").filter(|_| self.only_for.is_none())
    }

    /// The path of this name beside the config, if a project is being loaded.
    pub(super) fn in_project(&self, name: &str) -> Option<PathBuf> {
        let has_a_project =
            self.config.path().is_some() || matches!(self.folder, Some(Folder::Default));
        (has_a_project && !self.is_for_paths_alone).then(|| self.config.resolve(name))
    }

    pub(super) fn audit_path(&self) -> Option<io::Result<PathBuf>> {
        match &self.config.audit {
            Audit::Off => None,
            Audit::Default => Some(self.dirs().map(|dirs| dirs.state.join("audit.jsonl"))),
            Audit::File(path) => Some(self.anchor(path).map(|anchored| anchored.path())),
        }
    }

    /// The file of HTTP users and their hashed tokens.
    pub fn tokens_path(&self) -> io::Result<PathBuf> {
        match &self.config.http.tokens {
            Some(path) => Ok(self.anchor(path)?.path()),
            None => Ok(self.dirs()?.data.join("tokens.toml")),
        }
    }

    pub(crate) fn dirs(&self) -> io::Result<&Dirs> {
        self.dirs.as_ref().ok_or(io::Error::other("there is no home folder"))
    }

    /// A problem with something that the user has yet to supply.
    pub(super) fn missing(&self, cause: impl Into<Cause>) -> Problem {
        if self.is_lenient { Problem::warning(cause) } else { Problem::error(cause) }
    }
}

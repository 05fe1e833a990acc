//! The source of an agent's plugins: a loaded host, or one that loads them on demand.

use std::sync::Arc;

use tokio::{runtime::Handle, sync::OnceCell};

use super::AgentError;
use crate::{
    host::{Builder, Host, Snapshot},
    load::{LoadError, PluginInfo, PluginNames, Selection},
    tool::{Options, Toolkit},
};

/// The plugins that agents may name. Clones share everything.
///
/// From a [`Builder`], only the plugins that an agent names are loaded, and no MCP server starts.
/// From a [`Host`], agents use the plugins of that host.
#[derive(Clone)]
pub struct Plugins(Arc<LazyHost>);

enum LazyHost {
    Loaded(Host),
    Lazy(Box<Builder>, OnceCell<Host>),
}

impl From<Host> for Plugins {
    fn from(host: Host) -> Self {
        Self(Arc::new(LazyHost::Loaded(host)))
    }
}

impl From<Builder> for Plugins {
    fn from(builder: Builder) -> Self {
        Self(Arc::new(LazyHost::Lazy(Box::new(builder), OnceCell::new())))
    }
}

impl Plugins {
    /// Loads the selected plugins that exist, and returns the host.
    pub(super) async fn host_with(&self, selection: Selection) -> Result<Host, LoadError> {
        let host = match &*self.0 {
            LazyHost::Loaded(host) => host,
            LazyHost::Lazy(builder, host) => {
                host.get_or_try_init(|| builder.clone().select(selection.clone()).resolve()).await?
            }
        };
        host.select_also(&selection).await.map(|()| host.clone())
    }
}

/// What [`Agent::tools`](super::Agent::tools) chooses from.
pub struct Catalog {
    pub(super) plugins: Plugins,
    pub(super) runtime: Handle,
}

/// One plugin of a [`Catalog`].
pub struct Plugin {
    snapshot: Arc<Snapshot>,
    info: PluginInfo,
}

impl Catalog {
    /// Returns the named plugin, loading it if needed.
    pub fn get(&self, name: &str) -> Result<Plugin, AgentError> {
        let selection =
            Selection::Plugins(PluginNames { names: [name.to_owned()].into(), listed: false });
        let snapshot = self.runtime.block_on(self.plugins.host_with(selection))?.snapshot();
        Ok(Plugin { info: snapshot.require_plugin(name)?.clone(), snapshot })
    }
}

impl Plugin {
    /// All of its tools.
    pub fn toolkit(&self) -> Result<Toolkit, AgentError> {
        self.toolkit_with(Options::default())
    }

    /// The tools that `options` selects.
    pub fn toolkit_with(&self, options: Options) -> Result<Toolkit, AgentError> {
        Ok(self.snapshot.toolkit(&self.info, &options)?)
    }
}

//! Where an agent's plugins come from: a host that has them all, or one that loads each when it is named.

use std::{collections::BTreeSet, sync::Arc};

use tokio::{runtime::Handle, sync::Mutex};

use super::AgentError;
use crate::{
    Host, LoadError,
    registry::{Builder, PluginInfo, Snapshot},
    tool::{Options, Toolkit},
};

/// The plugins that agents may name. Clones share everything.
///
/// From a [`Builder`], only the plugins that an agent names are loaded, and no MCP server is started.
/// From a [`Host`], they are whatever it has.
#[derive(Clone)]
pub struct Plugins(Arc<Source>);

enum Source {
    Loaded(Host),
    Lazy(Box<Builder>, Mutex<Option<(Host, Wanted)>>),
}

/// The names of plugins, or `None` for all.
type Wanted = Option<BTreeSet<String>>;

impl From<Host> for Plugins {
    fn from(host: Host) -> Self {
        Self(Arc::new(Source::Loaded(host)))
    }
}

impl From<Builder> for Plugins {
    fn from(builder: Builder) -> Self {
        Self(Arc::new(Source::Lazy(Box::new(builder), Mutex::default())))
    }
}

impl Plugins {
    /// A snapshot that has these plugins, if they exist.
    pub(super) async fn having(&self, wanted: Wanted) -> Result<Arc<Snapshot>, LoadError> {
        let (builder, mut loaded) = match &*self.0 {
            Source::Loaded(host) => return Ok(host.snapshot()),
            Source::Lazy(builder, loaded) => (builder, loaded.lock().await),
        };
        let wanted = match &*loaded {
            Some((host, had)) => {
                match had.as_ref().zip(wanted).map(|(had, wanted)| had | &wanted) {
                    both if both == *had => return Ok(host.snapshot()),
                    both => both,
                }
            }
            None => wanted,
        };
        let mut builder = Builder::clone(builder);
        builder.only_plugins.clone_from(&wanted);
        let host = Host::resolve_after(builder, loaded.as_ref().map(|(host, _)| host)).await?;
        Ok(loaded.insert((host, wanted)).0.snapshot())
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
    /// The plugin of this name, which is loaded now if it has not been.
    pub fn get(&self, name: &str) -> Result<Plugin, AgentError> {
        let snapshot =
            self.runtime.block_on(self.plugins.having(Some([name.to_owned()].into())))?;
        Ok(Plugin { info: snapshot.plugin(name)?.clone(), snapshot })
    }
}

impl Plugin {
    /// All of its tools.
    pub fn toolkit(&self) -> Result<Toolkit, AgentError> {
        self.toolkit_with(Options::default())
    }

    /// The tools that `options` choose.
    pub fn toolkit_with(&self, options: Options) -> Result<Toolkit, AgentError> {
        Ok(self.snapshot.toolkit(&self.info, &options)?)
    }
}

//! Turns a config and plugins into a [`Snapshot`], and holds it in a [`Host`].

mod builder;
mod discover;
mod grants;
mod paths;
mod problem;
mod resolve;
mod settings;
mod snapshot;
mod trust;

use std::sync::Arc;

pub use builder::Builder;
pub use grants::GrantError;
pub use problem::{Cause, LoadError, Problem, Severity};
use serde_json::Value;
pub use settings::SettingsError;
pub use snapshot::{PluginInfo, Snapshot};
pub use trust::Untrusted;

use crate::tool::{CallContext, CallError, Outcome, Output};
pub use crate::{
    audit::AuditError,
    sandbox::{CacheError, ComponentError},
};

/// Loaded plugins, ready to be called. Clones are cheap, and share everything.
#[derive(Debug, Clone)]
pub struct Host {
    snapshot: Arc<Snapshot>,
}

impl Host {
    /// Starts with no plugins, the default limits and the user's cache.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The plugins and tools that are loaded.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.clone()
    }

    /// Writes the audit log's pending lines, and reports any that could not be written. They are
    /// also written within 50 ms, and when the last clone of the host is dropped.
    pub fn flush(&self) -> Result<(), AuditError> {
        self.snapshot.audit.as_ref().map_or(Ok(()), |audit| audit.flush())
    }

    /// Calls a tool, by its key or wire name, as the local caller.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Output, CallError> {
        self.call_with(tool, arguments, &CallContext::default()).await.result
    }

    /// Calls a tool on the terms of `context`, and also tells what the call used.
    pub async fn call_with(&self, tool: &str, arguments: Value, context: &CallContext) -> Outcome {
        self.snapshot.index.dispatch(tool, arguments, context).await
    }
}

//! Turns a config and plugins into a [`Snapshot`], and holds it in a [`Host`].
//!
//! `discover` finds plugins, `unit` reads them, and `resolve` checks them against their grants, which
//! gives a plan. The plan and what its MCP servers offer make a snapshot.

mod builder;
mod discover;
mod grants;
mod host;
mod installed;
mod paths;
mod plan;
mod problem;
mod resolve;
mod servers;
mod settings;
mod skills;
mod snapshot;
mod trust;
mod unit;
mod watch;

pub use builder::Builder;
pub use grants::GrantError;
pub use host::{Host, Stats};
pub use problem::{Cause, LoadError, Problem, Severity};
pub use servers::ServerError;
pub use settings::SettingsError;
pub(crate) use skills::{SKILL_TOOLS, Skills};
#[cfg(feature = "serve")]
pub(crate) use snapshot::pick;
pub use snapshot::{LookupError, PluginInfo, Snapshot};
pub use trust::Untrusted;

pub use crate::{
    audit::AuditError,
    sandbox::{CacheError, ComponentError},
};

//! Turns a config and plugins into a [`Snapshot`], and holds it in a [`Host`].
//!
//! `discover` finds plugins, `unit` reads them, and `resolve` checks them against their grants, which
//! gives a plan. The plan and what its MCP servers offer make a snapshot.

mod agents;
mod audit;
mod bind;
mod builder;
mod database;
mod discover;
mod folders;
mod grants;
mod host;
mod installed;
mod paths;
mod plan;
mod problem;
mod programs;
mod reserved;
mod resolve;
mod servers;
mod settings;
#[cfg(feature = "agent")]
mod skills;
mod snapshot;
mod toolkits;
mod trust;
mod unit;
mod watch;

pub use bind::{BindError, BoundAgent};
pub use builder::Builder;
pub use database::Database;
pub use grants::GrantError;
pub use host::{Host, Stats};
pub use problem::{Cause, LoadError, Problem, Severity};
pub use servers::ServerError;
pub use settings::SettingsError;
#[cfg(feature = "agent")]
pub(crate) use skills::Skills;
pub use snapshot::{LookupError, PluginInfo, Snapshot};
#[cfg(feature = "cli")]
pub(crate) use trust::Renewal;
pub use trust::Untrusted;
#[cfg(feature = "agent")]
pub(crate) use {bind::Extras, builder::LISTED, snapshot::pick};

pub use crate::{
    audit::AuditError,
    sandbox::{CacheError, ComponentError},
};

/// The tools through which skills are read, whose names no plugin may take.
pub(crate) const SKILL_TOOLS: [&str; 2] = ["load_skill", "read_skill_file"];

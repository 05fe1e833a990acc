//! The result of one load.

use std::{path::PathBuf, sync::Arc};

use super::Problem;
use crate::{
    audit::AuditLog,
    grant::{Grants, Need},
    tool::Index,
};

/// Everything that one load found. It never changes.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// Every tool.
    pub index: Index,
    /// Every plugin, in the order of the names.
    pub plugins: Vec<PluginInfo>,
    /// What the user should know, though it stopped nothing.
    pub warnings: Vec<Problem>,
    pub(super) audit: Option<Arc<AuditLog>>,
}

/// What one plugin brings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its name.
    pub name: String,
    /// Its file, unless its bytes came from code.
    pub root: Option<PathBuf>,
    /// Its own version.
    pub version: String,
    /// What it says it is for.
    pub description: String,
    /// The keys of its tools.
    pub tools: Vec<String>,
    /// The local names of the tools that the config leaves out.
    pub left_out: Vec<String>,
    /// What it asks for.
    pub needs: Vec<Need>,
    /// What it was given.
    pub grants: Grants,
}

//! Names the table of the config that sets a plugin's options.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::names::heading;

/// The config table of one plugin or server. It displays as its heading, such as `[plugin.text]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ConfigTable {
    /// `[plugin.NAME]`
    Plugin(Arc<str>),
    /// `[mcp.NAME]`
    Server(Arc<str>),
}

impl ConfigTable {
    pub fn plugin(name: &str) -> Self {
        Self::Plugin(name.into())
    }

    pub fn server(name: &str) -> Self {
        Self::Server(name.into())
    }

    pub fn name(&self) -> &str {
        self.keys()[1]
    }

    pub fn is_server(&self) -> bool {
        matches!(self, Self::Server(_))
    }

    /// The path to the table from the top of the config.
    pub fn keys(&self) -> [&str; 2] {
        match self {
            Self::Plugin(name) => ["plugin", name],
            Self::Server(name) => ["mcp", name],
        }
    }
}

impl fmt::Display for ConfigTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [group, name] = self.keys();
        f.write_str(&heading(group, name))
    }
}

//! The `allow` table, and the audit log's key.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use crate::grant::HostPattern;

/// What a plugin is allowed, as the user wrote it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Allow {
    /// Folders or files to read. Each may start with `~` or `${workspace}`.
    pub read: Vec<String>,
    /// Folders or files to read and write.
    pub write: Vec<String>,
    /// Names of environment variables.
    pub env: Vec<String>,
    /// Servers to send HTTP requests to.
    pub net: Vec<HostPattern>,
    /// Granted hosts that may resolve to private addresses.
    pub private: Vec<HostPattern>,
    /// URLs that read-only tools may POST to.
    pub query: Vec<Url>,
    /// Names of the embedding program's functions.
    pub host: Vec<String>,
    /// Commands of its MCP servers, as it declares them. They run outside the sandbox.
    pub exec: Vec<String>,
}

/// Where calls are recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Audit {
    /// In a bounded log in the user's state folder.
    #[default]
    Default,
    /// In this file, which is never rotated.
    File(PathBuf),
    /// Nowhere.
    Off,
}

impl<'de> Deserialize<'de> for Audit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(path) => Ok(Self::File(path.into())),
            toml::Value::Boolean(true) => Ok(Self::Default),
            toml::Value::Boolean(false) => Ok(Self::Off),
            _ => Err(D::Error::custom("`audit` is the path of a file, or `false` for no log")),
        }
    }
}

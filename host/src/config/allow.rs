//! The `allow` table, and the audit log's key.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use crate::grant::{Grant, HostPattern};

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
    /// Granted names that may resolve to private addresses.
    pub private: Vec<HostPattern>,
    /// URLs that tools which only read may POST to.
    pub query: Vec<Url>,
    /// Names of the embedding program's functions.
    pub host: Vec<String>,
    /// Commands of its MCP servers, as it declares them. They run outside the sandbox.
    pub exec: Vec<String>,
}

impl Allow {
    /// Each grant in it.
    pub fn list(&self) -> Vec<Grant> {
        let Self { read, write, env, net, private, query, host, exec } = self.clone();
        (read.into_iter().map(Some).map(Grant::Read))
            .chain(write.into_iter().map(Some).map(Grant::Write))
            .chain(env.into_iter().map(Grant::Env))
            .chain(net.into_iter().map(Grant::Net))
            .chain(private.into_iter().map(Grant::Private))
            .chain(query.into_iter().map(Grant::Query))
            .chain(host.into_iter().map(Grant::Host))
            .chain(exec.into_iter().map(Grant::Exec))
            .collect()
    }
}

/// Where calls are recorded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Audit {
    /// In a bounded log in the user's state folder.
    #[default]
    Default,
    /// In this file, which is never cut.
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

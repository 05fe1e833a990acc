//! The grants that a plugin asks for.

use std::fmt;

use url::Url;

use super::{Grants, HostPattern, SecretSpec, quoted};

/// A grant that a plugin asks for. Asking does not give the plugin any access.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Need {
    /// The requested grant.
    pub grant: Grant,
    /// Why the plugin wants the grant, in its own words.
    pub reason: String,
    /// Whether the plugin can be called without the grant.
    pub optional: bool,
}

/// One grant. It displays as the config line that gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grant {
    /// Read access to a folder. `None` leaves the choice of folder to the user.
    Read(Option<String>),
    /// Write access to a folder. `None` leaves the choice of folder to the user.
    Write(Option<String>),
    /// An environment variable.
    Env(String),
    /// HTTP access to a server.
    Net(HostPattern),
    /// A server that may be at a private address.
    Private(HostPattern),
    /// A URL that read-only tools may POST queries to.
    Query(Url),
    /// A function of the embedding program.
    Host(String),
    /// A command to start as an MCP server, outside the sandbox.
    Exec(String),
    /// A named secret.
    Secret(String, SecretSpec),
}

impl Grant {
    /// The grant's table and key under `[plugin.NAME]`, and its value or array item as TOML.
    pub(crate) fn entry(&self) -> (&'static str, &str, String) {
        let folder = |folder: &Option<String>| quoted(folder.as_deref().unwrap_or("FOLDER"));
        match self {
            Self::Read(path) => ("allow", "read", folder(path)),
            Self::Write(path) => ("allow", "write", folder(path)),
            Self::Env(name) => ("allow", "env", quoted(name)),
            Self::Net(host) => ("allow", "net", quoted(host)),
            Self::Private(host) => ("allow", "private", quoted(host)),
            Self::Query(url) => ("allow", "query", quoted(url)),
            Self::Host(name) => ("allow", "host", quoted(name)),
            Self::Exec(command) => ("allow", "exec", quoted(command)),
            Self::Secret(name, spec) => ("secrets", name, spec.to_string()),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry() {
            ("allow", key, item) => write!(f, "allow.{key} = [{item}]"),
            (table, key, value) => write!(f, "{table}.{key} = {value}"),
        }
    }
}

impl Grants {
    /// Whether these grants satisfy a need for `grant`. If a plugin asks for a wildcard host, a
    /// grant of any matching host is enough.
    pub fn meet(&self, grant: &Grant) -> bool {
        match grant {
            Grant::Read(_) => !self.folders.is_empty(),
            Grant::Write(_) => self.can_write(),
            Grant::Env(name) => self.env.contains(name),
            Grant::Net(asked) => {
                self.net.iter().any(|given| given.covers(asked) || asked.covers(given))
            }
            Grant::Private(asked) => self.private.contains(asked),
            Grant::Query(url) => self.query.contains(url),
            Grant::Host(name) => self.host.contains(name),
            Grant::Exec(command) => self.exec.contains(command),
            Grant::Secret(name, _) => self.secrets.iter().any(|secret| secret.name == *name),
        }
    }

    /// All the grants as a list, with each folder as its resolved path.
    pub fn list(&self) -> Vec<Grant> {
        let folders = self.folders.iter().map(|folder| {
            let path = Some(folder.path.to_string_lossy().into_owned());
            if folder.writable { Grant::Write(path) } else { Grant::Read(path) }
        });
        folders
            .chain(self.env.iter().cloned().map(Grant::Env))
            .chain(self.net.iter().cloned().map(Grant::Net))
            .chain(self.private.iter().cloned().map(Grant::Private))
            .chain(self.query.iter().cloned().map(Grant::Query))
            .chain(self.host.iter().cloned().map(Grant::Host))
            .chain(self.exec.iter().cloned().map(Grant::Exec))
            .chain(
                self.secrets
                    .iter()
                    .map(|secret| Grant::Secret(secret.name.clone(), secret.spec.clone())),
            )
            .collect()
    }

    /// Whether these grants allow everything that `earlier` did.
    pub fn include(&self, earlier: &Self) -> bool {
        let (list, denied_before) = (self.list(), &earlier.closed.deny);
        earlier.list().iter().all(|grant| list.contains(grant))
            && self.closed.deny.iter().all(|deny| denied_before.contains(deny))
    }
}

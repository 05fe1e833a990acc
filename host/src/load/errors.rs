//! What can be wrong with one plugin's grants, servers and settings.

use std::{io, path::PathBuf};

use crate::{
    grant::{Grant, HostPattern, SecretError, Withheld},
    tool::ConfigTable,
};

/// A grant that is refused.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    /// A folder cannot be used.
    #[error("cannot grant `{0}`: {1}. Name a folder or file that exists")]
    BadFolder(String, io::Error),
    /// A path in `deny` cannot be used.
    #[error("cannot tell where a path in `deny` leads: {0}")]
    BadDeny(io::Error),
    /// A grant gives nothing here. This is only a warning.
    #[error(transparent)]
    Withheld(#[from] Withheld),
    /// All of a grant lies in what no guest may touch.
    #[error("granting `{folder}` would let the plugin {} {what} ({}). Grant a folder apart from that instead",
        if *.to_write { "change" } else { "read" }, .path.display())]
    Protected {
        /// The grant.
        folder: String,
        /// Whether it is for writing.
        to_write: bool,
        /// What it would expose.
        what: &'static str,
        /// Where that is.
        path: PathBuf,
    },
    /// A secret cannot be used.
    #[error(transparent)]
    Secret(#[from] SecretError),
    /// A variable is both granted and a secret.
    #[error(
        "{0} holds a secret, and `allow.env` would hand it to the plugin. Take it out of `allow.env`"
    )]
    SecretInEnv(String),
    /// A key speaks of a server that `allow.net` does not grant.
    #[error("this has no effect until its server is granted. Add {}", Grant::Net(.0.clone()))]
    ServerNotGranted(HostPattern),
    /// `allow.host` names a function that is not registered.
    #[error("this program has no function `{0}`, so the plugin cannot call it")]
    NoSuchFunction(String),
    /// `allow.private` has `*` or a port.
    #[error("`allow.private` takes names with no port, and not \"*\"")]
    BadPrivate,
    /// `allow.query` has a URL of another kind.
    #[error("`{0}` is not an http or https URL")]
    BadQuery(String),
    #[error(
        "this plugin is part of the program and runs outside the sandbox, so `allow`, `deny` and `secrets` would have no effect. Remove them"
    )]
    NotSandboxed,
}

/// Why a server cannot be started. It reads as the rest of a sentence about the server.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ServerError {
    /// It lacks these grants.
    #[error("needs {}", .0.iter().map(Grant::to_string).collect::<Vec<_>>().join(" and "))]
    Ungranted(Vec<Grant>),
    /// It speaks this transport.
    #[error("uses the `{0}` transport, and Toolcrib speaks only stdio and Streamable HTTP")]
    Transport(String),
    /// It wants an OAuth sign-in.
    #[error(
        "wants an OAuth sign-in, which Toolcrib does not have. A token in an Authorization header will do instead, from `headers` or `secrets`"
    )]
    OAuth,
    /// It has a key that may change how it is reached.
    #[error("has the key `{0}`, which Toolcrib cannot honour")]
    Key(String),
    /// It has a placeholder that is no environment variable.
    #[error("uses `${{{0}}}`, which Toolcrib cannot fill in")]
    Placeholder(String),
    /// A variable that it needs is not set.
    #[error("needs the variable {0}, which is not set. Set it where Toolcrib is started")]
    Unset(String),
    /// Its URL or a header is malformed.
    #[error("has a malformed {0}")]
    Malformed(String),
    #[error("has a malformed {0} once its variables are filled in. Check their values")]
    MalformedByVariable(String),
    /// It would be sent what may be a credential, unencrypted.
    #[error(
        "has headers, a password or a query that would cross the internet unencrypted. Its `url` needs https, unless `allow.private` names its host"
    )]
    Unencrypted,
}

/// Settings that a plugin cannot use.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// The plugin has no settings.
    #[error("this plugin has no settings. Remove them")]
    Unexpected,
    /// They do not fit its schema.
    #[error("the plugin's `settings` are not right: {0}")]
    Invalid(String),
    /// A setting that names a server is no URL.
    #[error("the setting `{0}` has to be a URL, like \"https://example.com\"")]
    NotAUrl(String),
}

/// Why a plugin stays out, whole. It reads as the rest of a sentence after "because".
#[derive(Debug, Clone, thiserror::Error)]
pub enum Exclusion {
    #[error("its MCP server `{server}` {}. {}o do without the server, set `{switch}` under {table}",
        errors.iter().map(ServerError::to_string).collect::<Vec<_>>().join("; and it "),
        if errors.iter().any(|error| matches!(error, ServerError::Ungranted(_))) { "`toolcrib allow` can grant that. Or, t" } else { "T" })]
    Server {
        server: String,
        errors: Vec<ServerError>,
        table: ConfigTable,
        /// The line of config that switches the server off.
        switch: String,
    },
    /// The secret's name, and what is wrong with its value.
    #[error("it lacks its secret `{0}`: {1}")]
    Secret(String, SecretError),
}

impl ServerError {
    /// Whether the cause lies in the environment, and not in any file.
    pub fn is_about_a_variable(&self) -> bool {
        matches!(self, Self::Unset(_) | Self::MalformedByVariable(_))
    }
}

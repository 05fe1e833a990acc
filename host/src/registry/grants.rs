//! Turns what the config allows into grants.

use std::{io, path::PathBuf};

use super::{
    Builder, Problem, discover::Found, folders::grant_folders, reserved::reserved, unit::Unit,
};
use crate::grant::{Grant, Grants, HostPattern, Reserved, Secret, SecretError, Withheld};

/// A grant that is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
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
}

/// Resolves grants for one load.
pub struct Granter<'a> {
    builder: &'a Builder,
    reserved: Vec<Reserved>,
}

impl<'a> Granter<'a> {
    pub fn new(builder: &'a Builder, plugins: &[Found]) -> Self {
        Self { builder, reserved: reserved(builder, plugins) }
    }

    pub fn grants(&self, unit: &Unit, problems: &mut Vec<Problem>) -> Grants {
        let table = &unit.options;
        let allow = table.allow.clone();
        let mut grants = Grants {
            env: allow.env,
            net: allow.net,
            private: allow.private,
            query: allow.query,
            host: allow.host,
            exec: allow.exec,
            ..Grants::default()
        };
        let mut refuse = |keys: &[&str], error: GrantError| {
            let is_missing = matches!(error, GrantError::Secret(SecretError::Unset(_)));
            let problem =
                if is_missing { self.builder.missing(error) } else { Problem::error(error) };
            problems.push(problem.of(&unit.name).in_table(&self.builder.config, &unit.table, keys));
        };

        grant_folders(self.builder, &self.reserved, table, &mut grants, &mut refuse);
        let ungranted = |server: &HostPattern| {
            (!grants.meet(&Grant::Net(server.clone())))
                .then(|| GrantError::ServerNotGranted(server.clone()))
        };
        if grants.private.iter().any(|pattern| pattern.is_any() || pattern.has_port()) {
            refuse(&["allow", "private"], GrantError::BadPrivate);
        }
        for url in &grants.query {
            let error = HostPattern::of(url)
                .map_or(Some(GrantError::BadQuery(url.to_string())), |server| ungranted(&server));
            error.into_iter().for_each(|error| refuse(&["allow", "query"], error));
        }
        let mut secrets = Vec::new();
        for (name, spec) in &table.secrets {
            let in_env =
                grants.env.contains(&spec.env).then(|| GrantError::SecretInEnv(spec.env.clone()));
            let secret =
                Secret::new(name, spec.clone(), &std::env::var(&spec.env).unwrap_or_default());
            let unusable = secret.map(|secret| secrets.push(secret)).err().map(GrantError::Secret);
            [unusable, in_env, ungranted(&spec.host)]
                .into_iter()
                .flatten()
                .for_each(|error| refuse(&["secrets", name], error));
        }
        for name in grants.host.iter().filter(|name| !self.builder.functions.contains_key(*name)) {
            // The command line and a program that has the function may share one config.
            let problem = Problem::warning(GrantError::NoSuchFunction(name.clone())).of(&unit.name);
            problems.push(problem.in_table(&self.builder.config, &unit.table, &["allow", "host"]));
        }
        let withheld = grants.withheld.iter().cloned().map(GrantError::Withheld);
        problems.extend(withheld.map(|why| Problem::warning(why).of(&unit.name)));
        Grants { secrets, ..grants }
    }
}

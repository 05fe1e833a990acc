//! Turns what the config allows into grants, refusing any that would let a guest widen its own.

use std::{
    fs, io,
    path::{self, Component, Path, PathBuf},
};

use super::{Builder, Database, Problem, paths::Trail, unit::Unit};
use crate::{
    config::LOCK_NAME,
    grant::{Folder, Grant, Grants, HostPattern, Secret, SecretError},
    sandbox::CACHE_FOLDER,
};

/// A grant that is refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GrantError {
    /// A folder cannot be used.
    #[error("cannot grant `{0}`: {1}. Name a folder that exists")]
    BadFolder(String, io::Error),
    /// A folder holds, or is in, something that a guest must not touch.
    #[error("granting `{folder}` would let the plugin {} {what} ({}). Grant a folder apart from that instead{}",
        if *.to_write { "change" } else { "read" }, .path.display(),
        if *.to_write { ", such as \"./out\"; or keep the config and plugins elsewhere, and use --global" } else { "" })]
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

/// Something that no guest may write, and perhaps none may read.
struct Protected {
    what: &'static str,
    path: PathBuf,
    is_secret: bool,
}

fn protected(builder: &Builder, plugins: &[&Path]) -> Vec<Protected> {
    let (config, dirs) = (&builder.config, builder.dirs.as_ref());
    let beside_config = |name| config.path().map(|_| config.resolve(name));
    let threads = match config.http.database.as_ref().map(|_| builder.database()) {
        Some(Ok(Database::Sqlite(file))) => Some(file),
        _ => None,
    };
    let secret = [
        ("the users' threads", threads),
        ("the users' tokens", config.http.tokens.as_ref().and_then(|_| builder.tokens_path().ok())),
        ("Toolcrib's tokens, database and trust marks", dirs.map(|dirs| dirs.data.clone())),
        (
            "the environment of processes, with their secrets",
            cfg!(target_os = "linux").then(|| "/proc".into()),
        ),
    ];
    let decisive = [
        ("the config", config.path().map(Into::into)),
        ("the plugins", builder.plugin_folder()),
        ("the lockfile", beside_config(LOCK_NAME)),
        ("the agents", beside_config("agents")),
        ("the compiled code", builder.cache.as_ref().map(|cache| cache.join(CACHE_FOLDER))),
        ("the audit log", builder.audit_path().and_then(Result::ok)),
        ("your own config and plugins", dirs.map(|dirs| dirs.config.clone())),
        ("the audit log", dirs.map(|dirs| dirs.state.clone())),
        ("the compiled code", dirs.map(|dirs| dirs.cache.clone())),
        ("this program", std::env::current_exe().ok()),
    ];
    let decisive =
        decisive.into_iter().chain(plugins.iter().map(|&path| ("a plugin", Some(path.to_owned()))));
    let all = decisive.map(|item| (item, false)).chain(secret.map(|item| (item, true)));
    all.filter_map(|((what, path), is_secret)| Some(Protected { what, path: path?, is_secret }))
        .collect()
}

/// Resolves grants for one load.
pub struct Granter<'a> {
    builder: &'a Builder,
    protected: Vec<(Protected, Trail)>,
    /// The way to each granted folder. Moving a link on one would move the grant.
    granted: Vec<Trail>,
}

impl<'a> Granter<'a> {
    pub fn new(builder: &'a Builder, plugins: &[&Path]) -> Self {
        let folders = builder
            .config
            .plugin
            .values()
            .flat_map(|table| table.allow.read.iter().chain(&table.allow.write));
        let granted: Vec<_> = folders
            .filter_map(|text| Trail::of(&builder.anchor(Path::new(text)).ok()?.path()).ok())
            .collect();
        let protected = if granted.is_empty() { Vec::new() } else { protected(builder, plugins) };
        let protected = protected
            .into_iter()
            .filter_map(|item| Trail::of(&item.path).ok().map(|trail| (item, trail)))
            .collect();
        Self { builder, protected, granted }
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
        let mut refuse = |keys: [&str; 2], error: GrantError| {
            let is_missing = matches!(error, GrantError::Secret(SecretError::Unset(_)));
            let problem =
                if is_missing { self.builder.missing(error) } else { Problem::error(error) };
            problems.push(problem.of(&unit.name).in_table(
                &self.builder.config,
                &unit.table,
                &keys,
            ));
        };

        for (key, texts) in [("write", &allow.write), ("read", &allow.read)] {
            for text in texts {
                match self.folder(text, key == "write") {
                    Ok(folder) => grants.folders.push(folder),
                    Err(error) => refuse(["allow", key], error),
                }
            }
        }
        let ungranted = |server: &HostPattern| {
            (!grants.meet(&Grant::Net(server.clone())))
                .then(|| GrantError::ServerNotGranted(server.clone()))
        };
        if grants.private.iter().any(|pattern| pattern.is_any() || pattern.has_port()) {
            refuse(["allow", "private"], GrantError::BadPrivate);
        }
        for url in &grants.query {
            let error = HostPattern::of(url)
                .map_or(Some(GrantError::BadQuery(url.to_string())), |server| ungranted(&server));
            error.into_iter().for_each(|error| refuse(["allow", "query"], error));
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
                .for_each(|error| refuse(["secrets", name], error));
        }
        for name in grants.host.iter().filter(|name| !self.builder.functions.contains_key(*name)) {
            // The command line and a program that has the function may share one config.
            let problem = Problem::warning(GrantError::NoSuchFunction(name.clone())).of(&unit.name);
            problems.push(problem.in_table(&self.builder.config, &unit.table, &["allow", "host"]));
        }
        Grants { secrets, ..grants }
    }

    fn folder(&self, text: &str, writable: bool) -> Result<Folder, GrantError> {
        let unusable = |cause| GrantError::BadFolder(text.to_owned(), cause);
        if text.is_empty() {
            return Err(unusable(io::Error::other("it is empty")));
        }
        let anchored = self.builder.anchor(Path::new(text)).map_err(unusable)?;
        let path = Trail::of(&anchored.path()).map_err(unusable)?.end;

        let is_exposed = |(item, trail): &&(Protected, Trail)| {
            (trail.overlaps(&path) && (writable || item.is_secret))
                || (writable && trail.turns_inside(&path))
        };
        let exposed =
            self.protected.iter().find(is_exposed).map(|(item, _)| (item.what, &item.path));
        let rerouted = self.granted.iter().find(|trail| writable && trail.turns_inside(&path));
        if let Some((what, path)) =
            exposed.or(rerouted.map(|trail| ("the way to a granted folder", &trail.end)))
        {
            return Err(GrantError::Protected {
                folder: text.to_owned(),
                to_write: writable,
                what,
                path: path.clone(),
            });
        }
        if writable {
            fs::create_dir_all(&path).map_err(unusable)?;
        }
        fs::read_dir(&path).map_err(unusable)?;

        let mut aliases = vec![guest_path(
            &path::absolute(Path::new(".").join(anchored.path())).map_err(unusable)?,
        )];
        if anchored.is_relative {
            aliases.push(guest_path(anchored.rest));
        }
        Ok(Folder { path, aliases, writable })
    }
}

/// A path as a guest would spell it: with forward slashes, and no `.` unless that is all of it.
fn guest_path(path: &Path) -> String {
    let path: PathBuf =
        path.components().filter(|component| *component != Component::CurDir).collect();
    match path.to_string_lossy().replace(path::MAIN_SEPARATOR, "/") {
        spelled if spelled.is_empty() => ".".to_owned(),
        spelled => spelled,
    }
}

//! A config that was merely found in the current folder may be a stranger's. What it allows counts
//! only once the user has trusted exactly that.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Builder, LoadError, Problem, paths::Trail};
use crate::{
    config::Audit,
    files,
    grant::{Grant, quoted},
    tool::names::config_table,
};

/// A config that has not been trusted as it now is.
#[derive(Debug, thiserror::Error)]
#[error("this config was found here, so it may be someone else's, and you have not trusted {}:\n{}\nIf that is what you want, run `toolcrib trust`",
    if *.has_changed { "it since it changed. It now holds" } else { "it. It holds" }, .privileges.join("\n"))]
#[non_exhaustive]
pub struct Untrusted {
    /// What the user is asked to trust, a line for each.
    pub privileges: Vec<String>,
    /// Whether it was trusted with something else.
    pub has_changed: bool,
}

impl Builder {
    /// Records that the user trusts the config as it is now, and returns what that covers.
    pub fn trust(&self) -> io::Result<Vec<String>> {
        let (privileges, mark) = (self.privileges(), self.trust_mark()?);
        files::create_private_folder(mark.parent().unwrap_or(&mark))?;
        files::replace(&mark, digest(&privileges).as_bytes())?;
        Ok(privileges)
    }

    /// Whether the config holds nothing that needs trust, or holds just what was trusted.
    pub fn check_trust(&self) -> Result<(), Untrusted> {
        let privileges = self.privileges();
        if privileges.is_empty() {
            return Ok(());
        }
        match self.trust_mark().and_then(fs::read_to_string) {
            Ok(trusted) if trusted == digest(&privileges) => Ok(()),
            trusted => Err(Untrusted { privileges, has_changed: trusted.is_ok() }),
        }
    }

    /// Refuses a config that was merely found, unless it is trusted.
    pub(crate) fn require_trust(&self) -> Result<(), LoadError> {
        let trusted = if self.config.is_found() { self.check_trust() } else { Ok(()) };
        trusted.map_err(|untrusted| Problem::error(untrusted).at(self.config.path()).into())
    }

    pub(super) fn trust_mark(&self) -> io::Result<PathBuf> {
        let dirs = self.dirs()?;
        // By the folder, since a link to a trusted config would grant other relative paths.
        let folder = Trail::of(&self.config.resolve(""))?.end;
        let config = folder.join(self.config.path().and_then(Path::file_name).unwrap_or_default());
        Ok(dirs
            .data
            .join("trust")
            .join(blake3::hash(config.as_os_str().as_encoded_bytes()).to_hex().as_str()))
    }

    fn privileges(&self) -> Vec<String> {
        let mut lines = match &self.config.audit {
            Audit::File(path) => {
                vec![format!("audit = {}{}", quoted(path.display()), self.detour(path))]
            }
            Audit::Off | Audit::Default => Vec::new(),
        };
        for (plugin, table) in &self.config.plugin {
            let secrets =
                table.secrets.iter().map(|(name, spec)| Grant::Secret(name.clone(), spec.clone()));
            let grants: Vec<_> = table.allow.list().into_iter().chain(secrets).collect();
            let table_name = config_table("plugin", plugin);
            for grant in &grants {
                let detour = match grant {
                    Grant::Read(Some(path)) | Grant::Write(Some(path)) => {
                        self.detour(Path::new(path))
                    }
                    _ => String::new(),
                };
                lines.push(format!("{table_name} {grant}{detour}"));
            }
            // A lowered effect lets a tool use its grants without being asked.
            let effects = table.effects.iter().filter(|_| !grants.is_empty());
            lines.extend(effects.map(|(tool, effect)| {
                format!("{table_name} effects.{} = \"{effect}\"", quoted(tool))
            }));
        }
        for (name, server) in &self.config.mcp {
            let mut keys = serde_json::to_value(&server.declaration).unwrap_or_default();
            keys["effects"] = serde_json::json!(server.options.effects);
            let is_set = |(_, value): &(&String, &Value)| {
                !["null", "false", "[]", "{}"].contains(&&*value.to_string())
            };
            let keys = keys.as_object().into_iter().flatten().filter(is_set);
            lines.extend(
                keys.map(|(key, value)| format!("{} {key} = {value}", config_table("mcp", name))),
            );
        }
        for (name, model) in &self.config.model {
            let table = config_table("model", name);
            lines.push(format!("{table} url = {}", quoted(&model.url)));
            lines.extend(
                model.key_env.iter().map(|key| format!("{table} key_env = {}", quoted(key))),
            );
        }
        let http = &self.config.http;
        lines.extend(http.database.iter().map(|url| format!("[http] database = {}", quoted(url))));
        lines.extend(http.tokens.iter().map(|path| {
            format!("[http] tokens = {}{}", quoted(path.display()), self.detour(path))
        }));
        lines.extend(
            http.trusted_proxies
                .iter()
                .map(|proxy| format!("[http] trusted_proxies = [{}]", quoted(proxy))),
        );
        lines.extend(http.hosts.iter().map(|host| format!("[http] hosts = [{}]", quoted(host))));
        lines.sort();
        lines
    }

    /// Where a path leads, if links take it somewhere that its text does not say.
    fn detour(&self, path: &Path) -> String {
        let end = || {
            let anchored = self.anchor(path).ok()?;
            let direct = Trail::of(&anchored.base).ok()?.end.join(anchored.rest);
            Trail::of(&direct).ok().filter(|trail| trail.end != direct).map(|trail| trail.end)
        };
        end().map(|end| format!(", which leads to {}", quoted(end.display()))).unwrap_or_default()
    }
}

/// A mark holds no more than this, since a server's headers may have a token in them.
fn digest(privileges: &[String]) -> String {
    blake3::hash(privileges.join("\n").as_bytes()).to_string()
}

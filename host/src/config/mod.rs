//! `toolcrib.toml`, as plain data.

mod allow;
mod dirs;
mod limits;
mod source;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

pub use allow::{Allow, Audit};
pub use dirs::Dirs;
pub use limits::{CallLimits, HostLimits};
#[cfg(feature = "cli")]
pub(crate) use limits::{parse_duration, parse_fuel, parse_size};
use serde::Deserialize;
pub use source::ConfigError;
use source::Source;

use crate::{
    grant::SecretSpec,
    tool::{Effect, Options},
};

/// The name of the config file.
pub const FILE_NAME: &str = "toolcrib.toml";

/// What the user has set. The default is what an empty file gives.
///
/// ```
/// let config = toolcrib::config::Config::parse("[plugin.text]\nexcept = ['diff']")?;
/// assert_eq!(config.plugin["text"].except, ["diff"]);
/// # Ok::<_, toolcrib::config::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where calls are recorded.
    pub audit: Audit,
    /// The limits of the host, and of every plugin that sets none of its own.
    pub limits: HostLimits,
    /// What is set for each plugin, by its name.
    pub plugin: BTreeMap<String, PluginConfig>,
    #[serde(skip)]
    source: Source,
    #[serde(skip)]
    is_found: bool,
}

/// One `[plugin.NAME]` table.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PluginConfig {
    /// See [`Options::only`](Options#structfield.only).
    pub only: Option<Vec<String>>,
    /// See [`Options::except`](Options#structfield.except).
    pub except: Vec<String>,
    /// See [`Options::rename`].
    pub rename: BTreeMap<String, String>,
    /// See [`Options::prefix`].
    pub prefix: Option<String>,
    /// Replaces tools' descriptions.
    pub descriptions: BTreeMap<String, String>,
    /// Replaces tools' effects.
    pub effects: BTreeMap<String, Effect>,
    /// Overrides what the plugin says about keeping state.
    pub isolation: Option<Isolation>,
    /// Overrides the host's limits.
    pub limits: CallLimits,
    /// What it may reach.
    pub allow: Allow,
    /// Credentials that the host adds to its requests, by name.
    pub secrets: BTreeMap<String, SecretSpec>,
    /// What it is told, which has to fit its schema.
    pub settings: serde_json::Map<String, serde_json::Value>,
}

/// How long an instance of a plugin lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// For one call.
    Call,
    /// For one caller's calls, until a fault or a long pause.
    Caller,
}

impl Config {
    /// Reads a config file. Relative paths in it start at its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::from_source(Source::read(path.as_ref())?)
    }

    /// Reads a config file, or takes it to be empty if it is not there.
    pub fn read_or_empty(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::from_source(Source { path: Some(path.to_owned()), text: String::new() })
            }
            _ => Self::read(path),
        }
    }

    /// Reads the config that lies in `folder`, if one does. It may be a stranger's, so it loads
    /// only if it grants nothing, or is [trusted](crate::registry::Builder::trust).
    pub fn find(folder: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Ok(Self { is_found: true, ..Self::read_or_empty(folder.as_ref().join(FILE_NAME))? })
    }

    /// Whether this came from [`find`](Self::find).
    pub fn is_found(&self) -> bool {
        self.is_found
    }

    /// The text that this was read from.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// What this config's file would give if it held `text`.
    pub fn with_text(&self, text: String) -> Result<Self, ConfigError> {
        Self::from_source(Source { path: self.source.path.clone(), text })
    }

    /// Reads a config from TOML text. Relative paths in it start at the current folder.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::from_source(Source { path: None, text: text.to_owned() })
    }

    fn from_source(source: Source) -> Result<Self, ConfigError> {
        Ok(Self { source: source.clone(), ..source.parse()? })
    }

    /// The file that this was read from.
    pub fn path(&self) -> Option<&Path> {
        self.source.path.as_deref()
    }

    /// Where `path` leads from this config's folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }

    /// The plugin folder that goes with this config.
    pub fn plugin_dir(&self) -> PathBuf {
        self.resolve("plugins")
    }

    /// The largest result, and so the largest arguments, that any plugin is allowed.
    pub fn largest_output(&self) -> u64 {
        self.plugin
            .values()
            .filter_map(|table| table.limits.output)
            .fold(self.limits.call.output, u64::max)
    }

    /// The line of the deepest of `keys` that the file has.
    pub(crate) fn line_of(&self, keys: &[&str]) -> Option<usize> {
        self.source.line_of(keys)
    }
}

impl PluginConfig {
    pub(crate) fn options(&self) -> Options {
        let Self { only, except, rename, prefix, .. } = self.clone();
        Options { only, except, rename, prefix }
    }
}

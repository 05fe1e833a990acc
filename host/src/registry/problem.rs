//! What a load has to tell the user.

use std::{fmt, io, path::PathBuf, sync::Arc};

use serde::Serialize;

use super::{
    AuditError, BindError, CacheError, ComponentError, GrantError, PluginInfo, ServerError,
    SettingsError, Untrusted, unit::Table,
};
use crate::{
    config::{Config, ConfigError, PinError},
    grant::{Grant, Withheld},
    plugin::{Fault, Finding, Part},
    tool::{Collision, ErrorKind, Suggestion, ToolkitError},
};

const HOW_TO_START: &str = "To start, put a plugin's .wasm file or folder there, build one into it with `toolcrib build DIR`, or use `toolcrib add`";

/// Whether a problem stops the load.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

/// One thing that is wrong, and where.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem {
    /// Whether it stops the load.
    pub severity: Severity,
    /// The plugin that it concerns.
    pub plugin: Option<String>,
    /// The file or folder at fault.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: Arc<Cause>,
}

/// What is wrong, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The config cannot be read.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A pinned plugin is missing or has been changed.
    #[error(transparent)]
    Pin(#[from] PinError),
    /// A plugin keeps state, which replicas do not share.
    #[error(
        "it keeps state in one process, and servers that share a PostgreSQL may each get a user's calls. Send each user to one server and set `sticky = true` under [http], or set `isolation = \"call\"` for the plugin"
    )]
    NotSticky,
    /// A component cannot be loaded.
    #[error(transparent)]
    Component(#[from] ComponentError),
    /// The cache cannot be used.
    #[error(transparent)]
    Cache(#[from] CacheError),
    /// An option for a plugin's tools cannot be applied.
    #[error(transparent)]
    Toolkit(#[from] ToolkitError),
    /// Two tools have one name.
    #[error(transparent)]
    Collision(#[from] Collision),
    /// A tool has the key of one of Toolcrib's own.
    #[error(
        "`{0}` is the name of Toolcrib's own tool for a skill or an agent. Give this tool another with `rename` or `prefix`"
    )]
    Reserved(String),
    /// An agent names what is not there, or cannot work as it is defined.
    #[error(transparent)]
    Agent(#[from] BindError),
    /// The config needs the user's trust.
    #[error(transparent)]
    Untrusted(#[from] Untrusted),
    /// A plugin or a server has lost its rights, because its code has changed.
    #[error(transparent)]
    Withheld(#[from] Withheld),
    /// A component's file was replaced between the check of its trust and its load.
    #[error("this file changed while it was being loaded. Try again")]
    ChangedMeanwhile,
    /// `TOOLCRIB_CACHE` is a relative path.
    #[error(
        "TOOLCRIB_CACHE is ignored, because it is a relative path, and any project could then supply compiled code. Give it an absolute one"
    )]
    RelativeCache,
    /// A grant is refused.
    #[error(transparent)]
    Grant(#[from] GrantError),
    /// A plugin's settings are refused.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The audit log cannot be written.
    #[error(transparent)]
    Audit(#[from] AuditError),
    /// A plugin lacks these grants, which it needs.
    #[error("its calls will fail until it has {}. `toolcrib allow` shows why, and can grant that", .0.iter().map(Grant::to_string).collect::<Vec<_>>().join(" and "))]
    Unmet(Vec<Grant>),
    /// The plugin folder is not there.
    #[error("this plugin folder does not exist. {HOW_TO_START}")]
    NoFolder,
    /// The plugin folder holds no plugin.
    #[error("this folder holds no plugins. {HOW_TO_START}")]
    EmptyFolder,
    /// The plugin folder cannot be listed.
    #[error("cannot list this plugin folder: {0}. Check that it is a folder that you may read")]
    UnreadableFolder(io::Error),
    /// Something in the plugin folder is no plugin.
    #[error("this is neither a .wasm file nor a folder, so it is not loaded")]
    Stray,
    /// A plugin's name cannot be part of a key.
    #[error("a plugin's name has to be text, with no colon or control characters. Rename it")]
    BadName,
    /// Something in a plugin's folder is wrong.
    #[error(transparent)]
    Plugin(#[from] Fault),
    /// A function of a plain component is not a tool.
    #[error("{0}")]
    NotATool(String),
    /// A folder holds nothing that a plugin can have.
    #[error(
        "this folder has no .wasm file, skills, commands, agents or MCP servers. Check that it is a plugin's own folder"
    )]
    NoParts,
    /// Another plugin or server, from this place, has this name.
    #[error("this plugin is called `{0}`, and so is {1}. Rename or remove one of them")]
    NameTaken(String, String),
    /// A table gives something to a name that only a manifest claims. The user's name has this heading.
    #[error(
        "only the plugin's own manifest gives it this name, and a manifest can claim any. Move this table to {0}"
    )]
    ClaimedName(String),
    /// No plugin has a name in `plugins`.
    #[error("there is no plugin `{name}` in {}. {suggestion} A path starts with ./", list(places))]
    NotFound {
        /// The entry.
        name: String,
        /// Where it was looked for.
        places: Vec<PathBuf>,
        /// What may have been meant.
        suggestion: Suggestion,
    },
    /// Several plugins have a name in `plugins`.
    #[error("`{}` is in several places: {}. Write its path, or `name@marketplace`", .0, list(.1))]
    Ambiguous(String, Vec<PathBuf>),
    /// A path in `plugins` leads nowhere.
    #[error("cannot open the plugin `{0}`: {1}. A path starts at the config")]
    BadPath(String, io::Error),
    /// One plugin is in `plugins` twice, with different switches.
    #[error("`{0}` is listed twice, with different switches. Keep one of the entries")]
    ListedTwice(String),
    /// A switch is set one way in `plugins`, and another way in the plugin's table.
    #[error("the switch `{0}` is set differently in `plugins`. Keep one of the two")]
    SwitchedTwice(Part),
    /// A server cannot be started, so its plugin stays out whole.
    #[error("this plugin stays out, because its MCP server `{server}` {}. {}o do without the server, set `{way_out}` under {table}",
        errors.iter().map(ServerError::to_string).collect::<Vec<_>>().join("; and it "),
        if errors.iter().any(|error| matches!(error, ServerError::Ungranted(_))) { "`toolcrib allow` can grant that. Or, t" } else { "T" })]
    KeptOut {
        /// The server.
        server: String,
        /// Why it cannot be started.
        errors: Vec<ServerError>,
        /// The heading of the plugin's table in the config.
        table: Arc<str>,
        /// The line that switches it off.
        way_out: String,
    },
    /// The server of this name has an empty URL.
    #[error("the MCP server `{0}` has no URL yet, so it brings no tools")]
    NotConfigured(String),
    /// The server of this name cannot be reached, for this reason.
    #[error("the MCP server `{0}` is down: {1}")]
    Down(String, String),
    /// The config has a table for a plugin that is not there.
    #[error("there is no plugin `{0}` for this table to apply to. {1}")]
    NoSuchPlugin(String, Suggestion),
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

impl Problem {
    pub(super) fn error<C: Into<Cause>>(cause: C) -> Self {
        Self {
            severity: Severity::Error,
            plugin: None,
            file: None,
            line: None,
            cause: Arc::new(cause.into()),
        }
    }

    pub(super) fn warning(cause: impl Into<Cause>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(cause) }
    }

    pub(super) fn of(self, plugin: &str) -> Self {
        Self { plugin: Some(plugin.to_owned()), ..self }
    }

    pub(super) fn at(self, file: Option<impl Into<PathBuf>>) -> Self {
        Self { file: file.map(Into::into), ..self }
    }

    /// Points at the deepest of `keys` that the config's text has.
    pub(super) fn in_config(self, config: &Config, keys: &[&str]) -> Self {
        let line = config.line_of(keys);
        Self { line, ..self.at(line.and(config.path())) }
    }

    pub(super) fn in_table(self, config: &Config, table: &Table, keys: &[&str]) -> Self {
        self.in_config(config, &[&table.keys(), keys].concat())
    }

    /// How the guest failed, if the problem is that it misbehaved while it was being loaded.
    pub fn failure_kind(&self) -> Option<ErrorKind> {
        match &*self.cause {
            Cause::Component(ComponentError::Describe { failure, .. }) => Some(failure.kind()),
            _ => None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line, &self.plugin) {
            (Some(file), Some(line), _) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None, _) => write!(f, "{}: ", file.display())?,
            (None, _, Some(plugin)) => write!(f, "plugin `{plugin}`: ")?,
            (None, _, None) => {}
        }
        self.cause.fmt(f)
    }
}

/// A load that failed, with every problem that it found.
#[non_exhaustive]
pub struct LoadError {
    /// The errors and the warnings. At least one is an error.
    pub problems: Vec<Problem>,
    /// The plugins that would have loaded.
    pub plugins: Vec<PluginInfo>,
}

impl From<ConfigError> for LoadError {
    fn from(error: ConfigError) -> Self {
        let (file, line) = error.location();
        let file = file.map(PathBuf::from);
        Problem { file, line, ..Problem::error(error) }.into()
    }
}

impl From<Finding> for Problem {
    fn from(Finding { file, line, fault }: Finding) -> Self {
        let severity = if fault.is_warning() { Severity::Warning } else { Severity::Error };
        Self { severity, file, line, ..Self::error(fault) }
    }
}

impl From<Problem> for LoadError {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], plugins: Vec::new() }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.problems.iter().filter(|problem| problem.severity == Severity::Error);
        f.write_str(&errors.map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// This is what `unwrap` and `main` print, and the plugins hold the whole text of each skill.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadError").field("problems", &self.problems).finish_non_exhaustive()
    }
}

impl std::error::Error for LoadError {}

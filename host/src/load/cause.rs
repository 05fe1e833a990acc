//! Everything that a load can find wrong.

use std::{error::Error, io, path::PathBuf};

use super::errors::{Exclusion, GrantError, SettingsError};
use crate::{
    audit::AuditError,
    config::ConfigError,
    grant::{Grant, Withheld},
    plugin::{Fault, Part},
    project::{PinError, trust::Untrusted},
    sandbox::{CacheError, ComponentError},
    tool::{Collision, ConfigTable, Suggestion, ToolkitError},
    upstream::{DownReason, ListDefect},
};

const HOW_TO_START: &str = "To start, put a plugin's .wasm file or folder there, build one into it with `toolcrib build DIR`, or use `toolcrib add`";

/// What a problem is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProblemKind {
    /// The config or the lockfile, or what they ask of a plugin.
    Config,
    /// The config, or a plugin's code, needs the user's trust.
    Untrusted,
    /// A plugin's own files.
    Plugin,
    /// A plugin stays out, for lack of a grant, a variable or a secret.
    Unavailable,
    /// An MCP server that is down, or whose list of tools has a fault.
    Server,
    /// An agent's definition.
    Agent,
    /// The cache, the audit log or the plugin folder.
    System,
}

/// What is wrong, and what to do about it.
#[derive(Debug, thiserror::Error)]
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
    Agent(Box<dyn Error + Send + Sync>),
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
    ClaimedName(ConfigTable),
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
    /// A plugin is not loaded, and the others are.
    #[error("this plugin stays out, because {0}")]
    StaysOut(Exclusion),
    /// The server of this name has an empty URL.
    #[error("the MCP server `{0}` has no URL yet, so it brings no tools")]
    NotConfigured(String),
    /// The server of this name cannot be reached, for this reason.
    #[error("the MCP server `{0}` is down: {1}")]
    Down(String, DownReason),
    /// The server of this name has this fault in its list of tools.
    #[error("the MCP server `{0}` {1}")]
    BadList(String, ListDefect),
    /// A server's tool, by its local name, would have the name of another tool.
    #[error("the tool `{0}` is left out: {1}")]
    ToolLeftOut(String, Box<Cause>),
    /// A reload was refused, and rights that it took away are gone.
    #[error(
        "the last reload has not taken over, so only its changes that take rights away are in force. `toolcrib validate` shows what is wrong"
    )]
    Narrowed,
    /// The config has a table for a plugin that is not there.
    #[error("there is no plugin `{0}` for this table to apply to. {1}")]
    NoSuchPlugin(String, Suggestion),
}

fn list(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
}

impl Cause {
    pub fn kind(&self) -> ProblemKind {
        use Cause::*;
        match self {
            Config(_)
            | NotSticky
            | Toolkit(_)
            | Collision(_)
            | Reserved(_)
            | Grant(_)
            | Settings(_)
            | Unmet(_)
            | NameTaken(..)
            | ClaimedName(_)
            | NotFound { .. }
            | Ambiguous(..)
            | BadPath(..)
            | ListedTwice(_)
            | SwitchedTwice(_)
            | NoSuchPlugin(..)
            | Narrowed => ProblemKind::Config,
            Untrusted(_) | Withheld(_) => ProblemKind::Untrusted,
            Pin(_) | Component(_) | ChangedMeanwhile | Stray | BadName | Plugin(_)
            | NotATool(_) | NoParts => ProblemKind::Plugin,
            StaysOut(_) => ProblemKind::Unavailable,
            NotConfigured(_) | Down(..) | BadList(..) | ToolLeftOut(..) => ProblemKind::Server,
            Agent(_) => ProblemKind::Agent,
            Cache(_) | RelativeCache | Audit(_) | NoFolder | EmptyFolder | UnreadableFolder(_) => {
                ProblemKind::System
            }
        }
    }
}

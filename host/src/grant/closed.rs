//! The names that stay closed inside a granted folder, unless a grant names them.

use std::fmt;

/// Starts the name of a file that the host is about to move into place. It may be a draft of a
/// closed file, so it is closed too.
pub const DRAFT_PREFIX: &str = ".toolcrib-draft-";

/// Files and folders that hold credentials, MCP clients' configs among them.
const SECRET: &[&str] = &[
    ".aws",
    ".claude.json",
    ".docker",
    ".env",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".mcp.json",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".ssh",
    "_netrc",
    "claude_desktop_config.json",
    "cline_mcp_settings.json",
    "mcp-config.json",
    "mcp.json",
    "mcp_config.json",
    "mcp_settings.json",
    "opencode.json",
    "opencode.jsonc",
];

/// The same, where only the folder that holds a file shows what it is.
const SECRET_IN: &[(&str, &str)] = &[
    (".claude", ".credentials.json"),
    (".claude", "settings.local.json"),
    (".codex", "auth.json"),
    (".codex", "config.toml"),
    (".gemini", "settings.json"),
    (".zed", "settings.json"),
];

/// Git, a shell, an editor, a coding agent or Toolcrib acts on these without asking.
const ACTED_ON: &[&str] = &[
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".codex",
    ".cshrc",
    ".cursor",
    ".envrc",
    ".git",
    ".gitconfig",
    ".kshrc",
    ".login",
    ".profile",
    ".tcshrc",
    ".vscode",
    ".zlogin",
    ".zlogout",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "config.fish",
    "microsoft.powershell_profile.ps1",
    "profile.ps1",
    "toolcrib.lock",
    "toolcrib.toml",
];

/// Why a path inside a granted folder is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Closed {
    /// Its name is one that holds credentials.
    Secret,
    /// Other programs act on it, so it may be read but not changed.
    ActedOn,
    /// It is among the settings and data that programs keep in the home folder.
    Home,
    /// The plugin's `deny` list matches it.
    Denied,
}

impl Closed {
    /// Why the last of these folded names is closed by its name alone, if it is.
    pub(super) fn by_name(names: &[String]) -> Option<Self> {
        let (name, above) = names.split_last()?;
        let is_example = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
        let is_in = |(folder, file): &(&str, &str)| {
            name == file && above.last().is_some_and(|parent| parent == folder)
        };
        // Each submodule and worktree has a config of its own, further down.
        let is_git_config = matches!(name.as_str(), "config" | "config.worktree")
            && above.iter().any(|folder| folder == ".git");
        let is_secret = SECRET.contains(&name.as_str())
            || (name.starts_with(".env.") && !is_example)
            || name.ends_with(".pem")
            || name.ends_with(".key")
            || SECRET_IN.iter().any(is_in)
            || is_git_config
            || name.starts_with(DRAFT_PREFIX)
            || is_short_name(name);
        if is_secret {
            Some(Self::Secret)
        } else {
            ACTED_ON.contains(&name.as_str()).then_some(Self::ActedOn)
        }
    }

    /// Whether a folded name is closed where it lies directly in the home folder.
    pub(super) fn in_home(name: &str) -> bool {
        name.starts_with('.') || matches!(name, "library" | "appdata")
    }
}

/// On Windows a name such as `GIT~1` can stand for any other.
fn is_short_name(name: &str) -> bool {
    cfg!(windows)
        && name.len() <= 12
        && name.split('~').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secret => "it may hold secrets",
            Self::ActedOn => "other programs run or obey what it holds",
            Self::Home => "it is among the home folder's settings and data",
            Self::Denied => "`deny` in the config names it",
        })
    }
}

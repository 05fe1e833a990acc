//! File names that stay inaccessible ("closed") inside a granted folder, unless a grant names them.

use std::fmt;

/// The name prefix of a temporary file that the host will rename into place. It may be a draft of a
/// closed file, so it is closed too.
pub const DRAFT_PREFIX: &str = ".toolcrib-draft-";

/// Files and folders that hold credentials, including the configs of MCP clients.
const SECRET_NAMES: &[&str] = &[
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

/// Files that hold credentials only when they are in a certain folder, as (folder, file).
const SECRET_NAMES_BY_FOLDER: &[(&str, &str)] = &[
    (".claude", ".credentials.json"),
    (".claude", "settings.local.json"),
    (".codex", "auth.json"),
    (".codex", "config.toml"),
    (".gemini", "settings.json"),
    (".zed", "settings.json"),
];

/// Git, a shell, an editor, a coding agent or Toolcrib runs or obeys these files without asking.
const READ_ONLY_NAMES: &[&str] = &[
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
    /// Files with this name usually hold credentials.
    Secret,
    /// Other programs run or obey the file, so it may be read but not changed.
    ActedOn,
    /// The path is part of the settings and data that programs keep in the home folder.
    Home,
    /// The plugin's `deny` list matches the path.
    Denied,
}

impl Closed {
    /// Why the built-in name lists close the last component of the folded path `names`, if they do.
    pub(super) fn by_name(names: &[String]) -> Option<Self> {
        let (name, above) = names.split_last()?;
        let is_example = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
        let is_in = |(folder, file): &(&str, &str)| {
            name == file && above.last().is_some_and(|parent| parent == folder)
        };
        // Each submodule and worktree has its own config, deeper inside `.git`.
        let is_git_config = matches!(name.as_str(), "config" | "config.worktree")
            && above.iter().any(|folder| folder == ".git");
        let is_secret = SECRET_NAMES.contains(&name.as_str())
            || (name.starts_with(".env.") && !is_example)
            || name.ends_with(".pem")
            || name.ends_with(".key")
            || SECRET_NAMES_BY_FOLDER.iter().any(is_in)
            || is_git_config
            || name.starts_with(DRAFT_PREFIX)
            || is_short_name(name);
        if is_secret {
            Some(Self::Secret)
        } else {
            READ_ONLY_NAMES.contains(&name.as_str()).then_some(Self::ActedOn)
        }
    }

    /// Whether a folded name is closed when it is directly in the home folder.
    pub(super) fn in_home(name: &str) -> bool {
        name.starts_with('.') || matches!(name, "library" | "appdata")
    }
}

/// On Windows, an 8.3 short name such as `GIT~1` can be an alias of any file.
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

//! Grants that are in the config but are withheld from the plugin.

use std::path::PathBuf;

/// Why a grant in the config is withheld from the plugin.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Withheld {
    /// This grant is relative to the workspace, which is the home folder or one of its ancestors.
    #[error(
        "`{0}` grants nothing, because the workspace is the home folder or one above it. Start Toolcrib in a project, or name one with --workspace"
    )]
    HomeWorkspace(String),
    /// This grant is relative to the workspace, which is inside a closed folder.
    #[error(
        "`{0}` grants nothing, because the workspace is in a closed folder. If you mean that place, grant it by its own path"
    )]
    ClosedWorkspace(String),
    /// A symlink redirects this grant out of the workspace or to a closed path.
    #[error(
        "`{0}` grants nothing, because a link takes it to {to}. If you mean that place, grant it by its own path",
        to = .1.display()
    )]
    Redirected(String, PathBuf),
    /// This part of the plugin's code has changed since the user trusted it.
    #[error(
        "it has no grants and starts no server, because {0} has changed since you trusted it. If you expect that, run `toolcrib trust`"
    )]
    CodeChanged(String),
}

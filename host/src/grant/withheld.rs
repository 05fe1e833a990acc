//! Grants that are in the config but are withheld from the plugin.

use std::path::PathBuf;

use super::{Grant, Grants, Refusal};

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

impl Grants {
    /// Replaces refusals that would advise adding a withheld grant with the reason why it is
    /// withheld.
    pub(crate) fn explain(&self, refusals: &mut Vec<Refusal>) {
        let count = refusals.len();
        let all_withheld = self.withheld.iter().any(|why| matches!(why, Withheld::CodeChanged(_)));
        refusals.retain(|refusal| match refusal {
            _ if self.withheld.is_empty() => true,
            Refusal::Read(_) | Refusal::Write(_) => false,
            Refusal::Unmet(need) if matches!(need.grant, Grant::Read(_) | Grant::Write(_)) => false,
            _ => !all_withheld,
        });
        let is_redirected = self.withheld.iter().any(|why| matches!(why, Withheld::Redirected(..)));
        let is_closed = |refusal: &Refusal| matches!(refusal, Refusal::Closed { .. });
        if refusals.len() < count || (is_redirected && refusals.iter().any(is_closed)) {
            refusals.extend(self.withheld.iter().cloned().map(Refusal::Withheld));
        }
    }
}

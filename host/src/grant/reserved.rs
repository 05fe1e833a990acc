//! Paths that no grant can open, because they control plugins' permissions or hold Toolcrib's data.

use std::path::Path;

use super::{
    Intent,
    folded::{Folded, fold_path},
};

/// A path that is excluded from every grant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reserved {
    /// A description of the path, for messages.
    pub what: &'static str,
    path: Folded,
    extent: Extent,
    /// The least invasive access that is refused. More invasive kinds are refused too.
    refuses: Intent,
}

/// Which files a reserved path covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// The path and everything under it.
    Tree,
    /// The path alone.
    Entry,
    /// A file and its siblings whose names add a suffix to its name, such as a database's journal.
    Family,
    /// The Markdown files directly in a folder.
    Markdown,
}

impl Reserved {
    pub fn new(what: &'static str, path: &Path, extent: Extent, refuses: Intent) -> Self {
        Self { what, path: fold_path(path), extent, refuses }
    }

    /// Whether this reservation forbids `intent` on the folded path `names`.
    pub(super) fn forbids(&self, names: &[String], intent: Intent) -> bool {
        intent >= self.refuses && self.covers(names)
    }

    /// Whether this reservation forbids `intent` on the granted folder itself.
    pub fn forbids_grant(&self, folder: &Path, intent: Intent) -> bool {
        self.forbids(&fold_path(folder), intent)
    }

    /// Whether a grant of `folder` overlaps the reserved path.
    pub fn is_reached_by(&self, folder: &Path) -> bool {
        let folder = fold_path(folder);
        self.path.starts_with(&folder) || self.covers(&folder)
    }

    /// Whether this reservation forbids everything that `other` does, which makes `other`
    /// redundant.
    pub fn includes(&self, other: &Self) -> bool {
        self.extent == Extent::Tree && self.forbids(&other.path, other.refuses)
    }

    fn covers(&self, names: &[String]) -> bool {
        let below = names.strip_prefix(&self.path[..]);
        match self.extent {
            Extent::Tree => below.is_some(),
            Extent::Entry => matches!(below, Some([])),
            Extent::Markdown => matches!(below, Some([name]) if name.ends_with(".md")),
            Extent::Family => self.path.split_last().is_some_and(|(file, folder)| {
                let sibling = names.strip_prefix(folder).and_then(<[_]>::first);
                let suffix = sibling.and_then(|name| name.strip_prefix(file));
                suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with(['-', '.']))
            }),
        }
    }
}

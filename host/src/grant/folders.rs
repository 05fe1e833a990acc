//! Granted folders, and where a guest finds them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::Grants;

/// A granted folder, or a single file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Folder {
    /// Where it really is: absolute, and with no link on the way.
    pub path: PathBuf,
    /// Other paths under which a guest finds it, such as the relative one that the grant gives.
    pub aliases: Vec<String>,
    /// Whether it may be written as well as read.
    pub writable: bool,
    /// The grant as the config has it.
    pub(crate) written: String,
    /// Where that says it is, before any link in it is followed.
    pub(crate) spelled: PathBuf,
    /// Each link at its top that has a closed name, and where that leads.
    pub(crate) closed_links: Vec<(PathBuf, PathBuf)>,
}

/// One path under which a guest finds a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mount<'a> {
    /// The path in the guest.
    pub name: String,
    /// The folder on the host.
    pub path: &'a Path,
    /// Whether it may be written.
    pub writable: bool,
}

impl Grants {
    /// Every path under which a guest finds a folder.
    ///
    /// A guest uses the longest that fits. So a folder inside a writable one is writable too, or
    /// granting it for reading would take something away.
    pub fn mounts(&self) -> Vec<Mount<'_>> {
        let mut mounts = BTreeMap::new();
        for Folder { path, aliases, .. } in &self.folders {
            let writable =
                self.folders.iter().any(|outer| outer.writable && path.starts_with(&outer.path));
            for name in aliases.iter().cloned().chain([path.to_string_lossy().into_owned()]) {
                mounts.entry(name.clone()).or_insert(Mount { name, path, writable });
            }
        }
        mounts.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_mount_gives_what_the_grants_together_do() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut path = |depth| {
            (0..random.usize(1..depth))
                .fold(PathBuf::from("/"), |path, _| path.join(["a", "ab", "b"][random.usize(..3)]))
        };
        for round in 0..2000_usize {
            let folders = (0..4).map(|bit| Folder {
                path: path(4),
                writable: round >> bit & 1 == 1,
                ..Folder::default()
            });
            let grants = Grants { folders: folders.collect(), ..Grants::default() };
            let (mounts, file) = (grants.mounts(), path(6));
            let used = mounts
                .iter()
                .filter(|mount| file.starts_with(&mount.name))
                .max_by_key(|mount| mount.name.len());
            let granted = grants
                .folders
                .iter()
                .filter(|folder| file.starts_with(&folder.path))
                .map(|folder| folder.writable)
                .max();
            assert_eq!(used.map(|mount| mount.writable), granted, "{file:?} in {mounts:?}");
        }
    }
}

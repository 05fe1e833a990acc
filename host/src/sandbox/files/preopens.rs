//! The granted folders, opened once and handed to each instance.

use std::{
    io,
    path::{Path, PathBuf},
};

use wasmtime::component::Resource;
use wasmtime_wasi::{
    FsPerms, OpenMode,
    filesystem::{Descriptor, Dir},
    p2::bindings::filesystem::preopens,
};

use super::{Files, resolve::Place, turn::Turns};
use crate::{
    grant::{Grants, Mount},
    sandbox::ComponentError,
};

#[derive(Default)]
pub struct Preopens {
    mounts: Vec<(String, Place)>,
    pub(super) turns: Turns,
}

/// An open folder, which no path that starts from it can leave. For a granted file it is the folder
/// that holds the file.
pub struct Root {
    pub path: PathBuf,
    pub is_writable: bool,
    pub dir: cap_std::fs::Dir,
    /// The same folder, for wasmtime to use on a thread that may block.
    pub blocking: Dir,
    /// The same folder, for a guest to hold. Its operations stay off the async threads.
    shared: Dir,
}

/// Stands at `/` for every path that is not granted. Without it such a path would fail inside the
/// guest, and the host could not say what was refused.
pub struct NotGranted;

impl Root {
    fn open(path: &Path, is_writable: bool) -> io::Result<Self> {
        let dir = cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        let (permissions, mode) = if is_writable {
            (FsPerms::ReadWrite, OpenMode::all())
        } else {
            (FsPerms::ReadOnly, OpenMode::READ)
        };
        let for_wasmtime = |may_block| {
            dir.try_clone().map(|dir| Dir::new(dir.into_std_file(), permissions, mode, may_block))
        };
        let (blocking, shared) = (for_wasmtime(true)?, for_wasmtime(false)?);
        Ok(Self { path: path.to_owned(), is_writable, dir, blocking, shared })
    }
}

impl Preopens {
    pub fn open(grants: &Grants) -> Result<Self, ComponentError> {
        let mut mounts = Vec::<(String, Place)>::new();
        for Mount { name, path, writable } in grants.mounts() {
            let folder = path.ancestors().find(|above| above.is_dir()).unwrap_or(path);
            let mut roots = mounts.iter().map(|(_, place)| &place.root);
            let root = match roots.find(|root| root.path == folder && root.is_writable == writable)
            {
                Some(root) => root.clone(),
                None => Root::open(folder, writable)
                    .map_err(|cause| ComponentError::Folder(path.to_owned(), cause))?
                    .into(),
            };
            let relative = path.strip_prefix(folder).unwrap_or(path).to_owned();
            mounts.push((name, Place { root, relative }));
        }
        let roots = mounts.iter().map(|(_, place)| &*place.root);
        let turns = Turns::new(roots.filter(|root| root.is_writable).map(|root| &*root.path));
        Ok(Self { mounts, turns })
    }

    /// To a guest's C library `.` and `/` are one folder, so this one catches every other path.
    pub(super) fn has_current_folder(&self) -> bool {
        self.mounts.iter().any(|(name, _)| name == ".")
    }
}

impl preopens::Host for Files<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        let (preopens, table) = (&self.access.preopens, &mut *self.wasi.table);
        let mut folders = Vec::new();
        for (name, place) in &preopens.mounts {
            let folder = table.push(Descriptor::Dir(place.root.shared.clone()))?;
            self.open.folders.insert(folder.rep(), place.clone());
            folders.push((folder, name.clone()));
        }
        if !preopens.mounts.iter().any(|(name, _)| name == "." || name == "/") {
            folders.push((Resource::new_own(table.push(NotGranted)?.rep()), "/".to_owned()));
        }
        self.open.mounts.extend(folders.iter().map(|(folder, name)| (folder.rep(), name.clone())));
        Ok(folders)
    }
}

impl Files<'_> {
    /// A C library that is linked with no current folder looks for `./docs/a` at the root, and not
    /// in `docs`. This picks the mount that was meant, from among those that the guest holds anyway.
    pub(super) fn route(
        &self,
        folder: Resource<Descriptor>,
        path: String,
    ) -> (Resource<Descriptor>, String) {
        let mounts = &self.open.mounts;
        let is_root = mounts.get(&folder.rep()).is_some_and(|name| name == "/" || name == ".");
        if !is_root || !path.starts_with("./") {
            return (folder, path);
        }
        let mut plain = path.as_str();
        while let Some(rest) = plain.strip_prefix("./") {
            plain = rest.trim_start_matches('/');
        }
        let matches = mounts.iter().filter_map(|(&rep, name)| Some((rep, below(name, plain)?)));
        let Some((rep, rest)) = matches.min_by_key(|(_, rest)| rest.len()) else {
            return (folder, path);
        };
        let rest = rest.trim_start_matches('/');
        (Resource::new_borrow(rep), if rest.is_empty() { "." } else { rest }.to_owned())
    }
}

/// What follows this mount's name in a path that starts with it.
fn below<'a>(name: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

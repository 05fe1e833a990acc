//! The granted folders, opened once and handed to each instance.

use std::{fs::File, io, path::Path};

use wasmtime::component::Resource;
use wasmtime_wasi::{
    FsPerms, OpenMode,
    filesystem::{Descriptor, Dir},
    p2::bindings::filesystem::preopens,
};

use super::Files;
use crate::{grant::Grants, sandbox::ComponentError};

#[derive(Default)]
pub struct Preopens(Vec<(String, Dir)>);

/// Stands at `/` for every path that is not granted. Without it such a path would fail inside the
/// guest, and the host could not say what was refused.
pub struct NotGranted;

impl Preopens {
    pub fn open(grants: &Grants) -> Result<Self, ComponentError> {
        let opened = grants.mounts().into_iter().map(|mount| {
            let folder = open_folder(mount.path)
                .map_err(|cause| ComponentError::Folder(mount.path.to_owned(), cause))?;
            let (permissions, mode) = if mount.writable {
                (FsPerms::ReadWrite, OpenMode::all())
            } else {
                (FsPerms::ReadOnly, OpenMode::READ)
            };
            // File operations stay off the async threads, so that a slow disk holds up no other call.
            Ok((mount.name, Dir::new(folder, permissions, mode, false)))
        });
        opened.collect::<Result<_, _>>().map(Self)
    }

    /// To a guest's C library `.` and `/` are one folder, so this one catches every other path.
    pub(super) fn has_current_folder(&self) -> bool {
        self.0.iter().any(|(name, _)| name == ".")
    }
}

fn open_folder(path: &Path) -> io::Result<File> {
    cap_std::fs::Dir::open_ambient_dir(path, cap_std::ambient_authority())
        .map(cap_std::fs::Dir::into_std_file)
}

impl preopens::Host for Files<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        let (preopens, table) = (&self.access.preopens, &mut *self.wasi.table);
        let mut folders = Vec::new();
        for (name, folder) in &preopens.0 {
            folders.push((table.push(Descriptor::Dir(folder.clone()))?, name.clone()));
        }
        if !preopens.has_current_folder() {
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

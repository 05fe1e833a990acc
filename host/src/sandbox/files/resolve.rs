//! Resolves symlinks and `..` in a guest's path, so that the grants are checked against the real file.
//!
//! Guests can neither create nor move symlinks, so no guest can change the result between check and
//! use.

use std::{
    ffi::OsString,
    io,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use cap_std::fs::FileType;
use wasmtime_wasi::p2::{FsResult, bindings::filesystem::types::ErrorCode};

use super::{disk::Disk, preopens::Root};
use crate::grant::{Intent, Refusal};

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
const PARENT: &str = "..";

/// A path relative to one of the root folders that were opened at load.
#[derive(Clone)]
pub struct RootedPath {
    pub root: Arc<Root>,
    pub relative: PathBuf,
}

/// An unresolved path from a guest, with the folder that it is relative to.
pub struct GuestPath {
    pub from: RootedPath,
    pub path: String,
    /// Whether to follow a symlink in the last component.
    pub follows: bool,
    pub intent: Intent,
}

/// A path that the grants allow. Only its last component can be a symlink.
pub struct Resolved {
    pub place: RootedPath,
    /// `None` if the path does not exist.
    pub kind: Option<FileType>,
    /// Whether the guest's path ends in a slash.
    pub names_a_folder: bool,
}

impl RootedPath {
    pub fn absolute(&self) -> PathBuf {
        self.root.path.iter().chain(&self.relative).collect()
    }

    /// The path relative to the root, or `.` for the root itself.
    pub fn path(&self) -> &Path {
        if self.relative.as_os_str().is_empty() { Path::new(".") } else { &self.relative }
    }

    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        Self { root: self.root.clone(), relative: self.relative.join(path) }
    }

    pub fn kind(&self) -> io::Result<Option<FileType>> {
        match self.root.dir.symlink_metadata(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?.file_type())),
        }
    }
}

impl Disk {
    pub fn resolve(
        &self,
        GuestPath { from, path, follows, intent }: GuestPath,
    ) -> FsResult<Resolved> {
        if path.is_empty() {
            return Err(ErrorCode::NoEntry.into());
        } else if path.len() > MAX_PATH_BYTES {
            return Err(ErrorCode::NameTooLong.into());
        }
        let grants = &self.access.grants;
        let outside = || self.refuse(Refusal::of_path(grants, intent != Intent::Read));
        let names_a_folder = path.ends_with('/') || path.ends_with("/.");
        let follows = follows || (names_a_folder && intent == Intent::Read);

        // A stack of the components left to resolve, with the next one on top.
        let mut pending = reversed_components(&from.relative.join(path)).ok_or_else(outside)?;
        let mut place = RootedPath { root: from.root, relative: PathBuf::new() };
        let (mut kind, mut links) = (None, 0);
        while let Some(name) = pending.pop() {
            if name == PARENT {
                // Without this check, the success of `a/../b` would reveal the contents of a closed
                // folder.
                self.permit(&place, Intent::Read)?;
                if !place.root.dir.symlink_metadata(place.path())?.is_dir() {
                    return Err(ErrorCode::NotDirectory.into());
                } else if !place.relative.pop() {
                    return Err(outside());
                }
                kind = None;
                continue;
            }
            place.relative.push(name);
            // Ignore errors for now. They are reported only after the grants have allowed the path.
            kind = place.kind().ok().flatten();
            if !kind.is_some_and(|kind| kind.is_symlink()) || (pending.is_empty() && !follows) {
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(ErrorCode::Loop.into());
            }
            let mut spelled = place.absolute();
            spelled.extend(pending.iter().rev().take_while(|name| *name != PARENT));
            grants.permit_spelling(&spelled, intent).map_err(|refusal| self.refuse(refusal))?;

            let target = place.root.dir.read_link_contents(&place.relative)?;
            let target = match target.strip_prefix(&place.root.path) {
                Ok(from_the_root) => {
                    place.relative.clear();
                    from_the_root
                }
                Err(_) => {
                    place.relative.pop();
                    &target
                }
            };
            pending.extend(reversed_components(target).ok_or_else(outside)?);
            kind = None;
        }
        self.permit(&place, intent)?;
        let kind = if kind.is_some() { kind } else { place.kind()? };
        if names_a_folder && kind.is_some_and(|kind| !kind.is_dir()) {
            return Err(ErrorCode::NotDirectory.into());
        }
        Ok(Resolved { place, kind, names_a_folder })
    }

    pub fn permit(&self, place: &RootedPath, intent: Intent) -> FsResult<()> {
        let permitted = self.access.grants.permit_path(&place.absolute(), intent);
        permitted.map_err(|refusal| self.refuse(refusal))
    }
}

/// The components of `path` in reverse order, or `None` if the path is absolute.
fn reversed_components(path: &Path) -> Option<Vec<OsString>> {
    let parts = path.components().rev().filter(|part| *part != Component::CurDir);
    let name = |part: Component| match part {
        Component::Prefix(_) | Component::RootDir => None,
        _ => Some(part.as_os_str().to_owned()),
    };
    parts.map(name).collect()
}

//! Writing Toolcrib's own files safely, and noticing when the user's change.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;

/// Writes a file whole, so that nobody ever reads half of it. One that exists keeps its permissions.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut file = tempfile::Builder::new()
        .make_in(Path::new(".").join(folder), |path| File::create_new(path))?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

/// Does what [`replace`] does, with a file that only this user can read.
#[cfg(feature = "http")]
pub fn replace_privately(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(Path::new(".").join(path.with_file_name("")))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Makes a folder that only this user can enter, or checks that no other can write to the one there.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let metadata = fs::metadata(folder)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return Err(io::Error::other("other users can write to it"));
        }
        Ok(())
    }
    #[cfg(not(unix))]
    DirBuilder::new().recursive(true).create(folder)
}

/// An absolute path with each `..` applied to its text, so no link is followed.
pub fn apply_parents(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The paths that a load looked at, each as it was just before, so that any later change shows.
#[derive(Debug, Default)]
pub struct Inputs(Mutex<Stamps>);

pub type Stamps = BTreeMap<PathBuf, Option<Stamp>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    pub length: u64,
    modified: Option<SystemTime>,
    /// A copy can keep a file's length and date, and cannot keep this.
    #[cfg(unix)]
    inode_changed: (i64, i64),
    #[cfg(unix)]
    inode: (u64, u64),
}

impl Stamp {
    /// Whether any later change to the file is sure to change this. Dates tick as slowly as every
    /// two seconds, and only Unix keeps one that cannot be set.
    pub fn is_settled(&self) -> bool {
        #[cfg(unix)]
        return SystemTime::UNIX_EPOCH
            .elapsed()
            .is_ok_and(|now| now.as_secs() as i64 > self.inode_changed.0 + 2);
        #[cfg(not(unix))]
        false
    }
}

impl Inputs {
    pub fn note(&self, path: &Path) {
        self.0.lock().entry(path.to_owned()).or_insert_with(|| stamp(path));
    }

    pub fn into_stamps(self) -> Stamps {
        self.0.into_inner()
    }
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;
    let metadata = fs::metadata(path).ok()?;
    Some(Stamp {
        length: metadata.len(),
        modified: metadata.modified().ok(),
        #[cfg(unix)]
        inode_changed: (metadata.ctime(), metadata.ctime_nsec()),
        #[cfg(unix)]
        inode: (metadata.dev(), metadata.ino()),
    })
}

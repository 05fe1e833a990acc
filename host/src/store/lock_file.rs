//! Stops two servers that share an SQLite file from running the same thread at once.
//!
//! Each running thread has a locked file beside the database. The operating system releases the
//! lock when its process ends, so a crash leaves nothing that has to time out.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use crate::files;

pub struct LockFile {
    file: File,
    path: PathBuf,
}

impl LockFile {
    /// `None` if the thread is locked already.
    pub fn try_lock(database: &Path, owner: &str, id: &str) -> io::Result<Option<Self>> {
        // Two servers may reach the same database through different symlinks.
        let folder = fs::canonicalize(database)?.with_added_extension("locks");
        files::create_private_folder(&folder)?;
        // The owner is part of the name, so that nobody can block or detect another user's run.
        let path = folder.join(blake3::hash(format!("{owner}\0{id}").as_bytes()).to_string());
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // The last holder may have removed this file after it was opened here.
            if !is_removed(&file)? {
                return Ok(Some(Self { file, path }));
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Only on Unix can the next holder detect a removed file, so elsewhere it stays.
        if cfg!(unix) {
            _ = fs::remove_file(&self.path);
        }
        _ = self.file.unlock();
    }
}

#[cfg(unix)]
fn is_removed(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0)
}

#[cfg(not(unix))]
fn is_removed(_: &File) -> io::Result<bool> {
    Ok(false)
}

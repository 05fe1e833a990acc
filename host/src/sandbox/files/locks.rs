//! Write locks, which make calls that can write the same files take turns, across plugins and processes.
//!
//! A call takes an exclusive lock on each folder that it may write to, and a shared lock on each
//! ancestor. So two calls conflict exactly when one's folder equals or contains the other's.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::tool::Slot;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// The locks that one plugin's calls need.
#[derive(Default)]
pub struct WriteLocks {
    /// Each folder, and whether its lock is exclusive.
    folders: Arc<BTreeMap<PathBuf, bool>>,
    /// OS file locks are not fair, so this plugin's own calls queue on this mutex first.
    queue: Arc<Mutex<()>>,
}

/// Held from a call's first use of a writable folder until the call ends.
pub struct WriteLockGuard {
    _locks: Vec<FolderLock>,
    _first_in_queue: OwnedMutexGuard<()>,
}

struct FolderLock(File);

impl WriteLocks {
    pub fn new<'a>(writable: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut folders = BTreeMap::new();
        for folder in writable {
            for above in folder.ancestors() {
                *folders.entry(above.to_owned()).or_default() |= above == folder;
            }
        }
        Self { folders: Arc::new(folders), queue: Arc::default() }
    }

    /// If another call has one of the locks, this call's `slot` is paused while it waits.
    pub async fn wait(&self, slot: Option<&Slot>) -> io::Result<WriteLockGuard> {
        let mut first = self.queue.clone().try_lock_owned().ok();
        if first.is_some()
            && let Some(locks) = self.try_lock().await?
            && let Some(first) = first.take()
        {
            return Ok(WriteLockGuard { _locks: locks, _first_in_queue: first });
        }
        let waiting = self.keep_trying(first);
        match slot {
            Some(slot) => slot.pause_for(waiting).await,
            None => waiting.await,
        }
    }

    async fn keep_trying(&self, first: Option<OwnedMutexGuard<()>>) -> io::Result<WriteLockGuard> {
        let first = match first {
            Some(first) => first,
            None => self.queue.clone().lock_owned().await,
        };
        let mut pause = FIRST_PAUSE;
        // Poll, because a thread blocked on a file lock could not be cancelled.
        loop {
            if let Some(locks) = self.try_lock().await? {
                return Ok(WriteLockGuard { _locks: locks, _first_in_queue: first });
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn try_lock(&self) -> io::Result<Option<Vec<FolderLock>>> {
        let folders = self.folders.clone();
        tokio::task::spawn_blocking(move || try_lock(&folders)).await?
    }
}

/// Takes all of the locks or none, so that two calls cannot deadlock.
fn try_lock(folders: &BTreeMap<PathBuf, bool>) -> io::Result<Option<Vec<FolderLock>>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    let mut locks = Vec::new();
    for (folder, &is_exclusive) in folders {
        let file = match open(folder) {
            // No other call by this user can have been granted a missing or unreadable folder, so
            // it needs no lock.
            Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => continue,
            opened => opened?,
        };
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => locks.push(FolderLock(file)),
            Err(TryLockError::WouldBlock) => return Ok(None),
            // On a file system without locks, only the in-process queue serializes calls.
            Err(TryLockError::Error(_)) => {}
        }
    }
    Ok(Some(locks))
}

#[cfg(unix)]
fn open(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Windows cannot lock a folder, so use a lock file in the temporary folder.
#[cfg(not(unix))]
fn open(folder: &Path) -> io::Result<File> {
    let name = format!("toolcrib-{}.lock", blake3::hash(folder.as_os_str().as_encoded_bytes()));
    File::options().read(true).append(true).create(true).open(std::env::temp_dir().join(name))
}

impl Drop for FolderLock {
    /// Unlocks explicitly, since closing does not release the lock while a just-forked child shares
    /// the descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

//! Makes calls that can change the same files take turns, whatever plugin or process they are in.
//!
//! A call locks each folder that it may write, and takes a shared lock on each folder above. So
//! two calls wait for each other exactly when one's folder is, or holds, the other's.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Mutex, OwnedMutexGuard};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// The locks that one plugin's calls need.
#[derive(Default)]
pub struct Turns {
    /// Each folder, and whether its lock is exclusive.
    folders: Arc<BTreeMap<PathBuf, bool>>,
    /// The system's locks keep no order, so this plugin's own calls queue here first.
    queue: Arc<Mutex<()>>,
}

/// Held from a call's first use of a writable folder to its end.
pub struct Turn {
    _locks: Vec<Lock>,
    _first_in_queue: OwnedMutexGuard<()>,
}

struct Lock(File);

impl Turns {
    pub fn new<'a>(writable: impl IntoIterator<Item = &'a Path>) -> Self {
        let mut folders = BTreeMap::new();
        for folder in writable {
            for above in folder.ancestors() {
                *folders.entry(above.to_owned()).or_default() |= above == folder;
            }
        }
        Self { folders: Arc::new(folders), queue: Arc::default() }
    }

    pub async fn wait(&self) -> io::Result<Turn> {
        let (first, mut pause) = (self.queue.clone().lock_owned().await, FIRST_PAUSE);
        // A thread that waits for a lock could not be cancelled, so this polls.
        loop {
            let folders = self.folders.clone();
            if let Some(locks) = tokio::task::spawn_blocking(move || try_lock(&folders)).await?? {
                return Ok(Turn { _locks: locks, _first_in_queue: first });
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// Takes all of the locks or none, so that no two calls can wait for each other.
fn try_lock(folders: &BTreeMap<PathBuf, bool>) -> io::Result<Option<Vec<Lock>>> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    let mut locks = Vec::new();
    for (folder, &is_exclusive) in folders {
        let file = match open(folder) {
            // No call of this user's can have been granted such a folder either.
            Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => continue,
            opened => opened?,
        };
        match if is_exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => locks.push(Lock(file)),
            Err(TryLockError::WouldBlock) => return Ok(None),
            // Where a file system has no locks, only the queue orders calls.
            Err(TryLockError::Error(_)) => {}
        }
    }
    Ok(Some(locks))
}

#[cfg(unix)]
fn open(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Windows cannot lock a folder, so a file stands in for it.
#[cfg(not(unix))]
fn open(folder: &Path) -> io::Result<File> {
    let name = format!("toolcrib-{}.lock", blake3::hash(folder.as_os_str().as_encoded_bytes()));
    File::options().read(true).append(true).create(true).open(std::env::temp_dir().join(name))
}

impl Drop for Lock {
    /// Closing is not enough while a process that was just forked still has the file.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

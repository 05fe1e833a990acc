//! The record of what the user trusted, which is kept in the data folder.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Fingerprint, Terms};
use crate::{
    files,
    registry::{Builder, paths::Trail},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Mark {
    pub(super) terms: Terms,
    pub(super) code: Vec<Fingerprint>,
    /// Digests of the sources that the user has added or trusted, which `update` may follow.
    pub(super) sources: BTreeSet<String>,
}

impl Mark {
    /// A mark that cannot be read counts as none, so the user is asked again.
    pub(super) fn read(builder: &Builder) -> Option<Self> {
        serde_json::from_slice(&fs::read(builder.trust_mark().ok()?).ok()?).ok()
    }

    pub(super) fn write(&self, builder: &Builder) -> io::Result<()> {
        let path = builder.trust_mark()?;
        files::create_private_folder(path.parent().unwrap_or(&path))?;
        files::replace(&path, &serde_json::to_vec(self)?)
    }
}

pub(super) fn source_digest(source: &str) -> String {
    blake3::hash(source.as_bytes()).to_string()
}

impl Builder {
    /// Whether the user has chosen this source, as against finding it in a stranger's lockfile.
    #[cfg(feature = "cli")]
    pub(crate) fn trusts_source(&self, source: &str) -> bool {
        !self.config.is_found()
            || Mark::read(self).is_some_and(|mark| mark.sources.contains(&source_digest(source)))
    }

    pub(in crate::registry) fn trust_mark(&self) -> io::Result<PathBuf> {
        // By the folder, since a link to a trusted config would grant other relative paths.
        let name = self.config.path().and_then(Path::file_name).unwrap_or_default();
        self.in_data_folder("trust", &self.project_folder()?.join(name))
    }

    /// Keeps other commands from changing this project's config, lockfile or mark, until the
    /// file that it returns is closed.
    pub(crate) fn lock_project(&self, before_waiting: impl FnOnce()) -> io::Result<File> {
        let path = self.in_data_folder("locks", &self.project_folder()?)?;
        let file = files::create_private_folder(path.parent().unwrap_or(&path))
            .and_then(|()| File::create(&path))
            .map_err(|error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            })?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => before_waiting(),
            locked => return Ok(locked.map(|()| file)?),
        }
        file.lock().map(|()| file)
    }

    /// Where the config's folder really is.
    pub(crate) fn project_folder(&self) -> io::Result<PathBuf> {
        Ok(Trail::of(&self.config.resolve(""))?.end)
    }

    fn in_data_folder(&self, folder: &str, named_after: &Path) -> io::Result<PathBuf> {
        let name = blake3::hash(named_after.as_os_str().as_encoded_bytes());
        Ok(self.dirs()?.data.join(folder).join(name.to_string()))
    }
}

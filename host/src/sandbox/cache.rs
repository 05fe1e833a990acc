//! The on-disk cache of compiled code and manifests, keyed by component digest and engine.
//!
//! An entry is two files. `KEY.json` starts with its own checksum and contains the checksum of
//! `KEY.cwasm`. A corrupt file, or a mismatched pair written by different processes, is a cache
//! miss.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::manifest::ComponentManifest;
use crate::files;

/// Increment this when [`CacheRecord`] or the validation of manifests changes, so that old entries
/// become cache misses.
const FORMAT: u32 = 5;
/// The only subfolder that the cache uses inside the folder that the user configures.
pub const FOLDER: &str = "compiled";
const MAX_BYTES: u64 = 2 << 30;
/// Digests are cached only for files larger than this. Hashing a smaller file is as fast as reading
/// a cached digest.
const DIGEST_CACHE_THRESHOLD: u64 = 32 << 10;

/// A cache that cannot be used. Plugins still load, but are compiled each time.
#[derive(Debug, thiserror::Error)]
#[error("cannot keep compiled plugins in {}: {cause}. They are compiled at each start until TOOLCRIB_CACHE names a private folder that you can write to", folder.display())]
pub struct CacheError {
    folder: PathBuf,
    cause: io::Error,
}

pub struct CompileCache {
    folder: PathBuf,
    engine: [u8; 32],
}

#[derive(Serialize, Deserialize)]
struct CacheRecord<M> {
    code: String,
    manifest: M,
}

impl CompileCache {
    pub fn open(parent: &Path, engine: u64) -> Result<Self, CacheError> {
        let folder = parent.join(FOLDER);
        let engine =
            blake3::hash(format!("{FORMAT} {} {engine}", env!("CARGO_PKG_VERSION")).as_bytes());
        let cache = Self { folder, engine: engine.into() };
        // The folder must be private: anyone who can write to it can run native code as this user.
        files::create_private_folder(&cache.folder).map_err(|cause| cache.error(cause))?;
        Ok(cache)
    }

    /// The digest of `file`, computed by `hash`. A large file's digest is cached until the file
    /// changes.
    pub fn digest<E>(
        &self,
        file: &Path,
        hash: impl FnOnce() -> Result<Hash, E>,
    ) -> Result<Hash, E> {
        let stamp = files::stamp(file)
            .filter(|stamp| stamp.length > DIGEST_CACHE_THRESHOLD && stamp.is_settled());
        let Some(stamp) = stamp else { return hash() };
        let key = blake3::keyed_hash(&self.engine, format!("{stamp:?}").as_bytes());
        let digest_file = self.folder.join(format!("{key}.digest"));
        let text = |digest: &Hash| format!("{digest} {}", self.checksum(digest, key.as_bytes()));
        let cached = fs::read_to_string(&digest_file).ok().and_then(|cached| {
            cached.split(' ').next()?.parse().ok().filter(|digest| text(digest) == cached)
        });
        cached.map(Ok).unwrap_or_else(|| {
            let digest = hash()?;
            if files::stamp(file) == Some(stamp) {
                // If this write fails, the file is just hashed again next time.
                _ = files::replace(&digest_file, text(&digest).as_bytes());
            }
            Ok(digest)
        })
    }

    pub fn manifest(&self, component: &Hash) -> Option<ComponentManifest> {
        self.record(component).map(|record| record.manifest)
    }

    /// The path of a component's compiled code, if the file's content matches its recorded checksum.
    pub fn verified_code(&self, component: &Hash) -> Option<PathBuf> {
        let record = self.record::<serde::de::IgnoredAny>(component)?;
        let [record_path, path] = self.paths(component);
        let digest = blake3::Hasher::new().update_reader(File::open(&path).ok()?).ok()?.finalize();
        for used in [&record_path, &path] {
            // Mark the file as recently used. A failure affects only the order of eviction.
            _ = File::open(used).and_then(|file| file.set_modified(SystemTime::now()));
        }
        (digest.to_hex().as_str() == record.code).then_some(path)
    }

    pub fn store(
        &self,
        component: &Hash,
        manifest: &ComponentManifest,
        code: &[u8],
    ) -> Result<(), CacheError> {
        let [record_path, code_path] = self.paths(component);
        let write = || {
            let record = serde_json::to_vec(&CacheRecord {
                code: blake3::hash(code).to_string(),
                manifest,
            })?;
            files::replace(&code_path, code)?;
            files::replace(
                &record_path,
                &[self.checksum(component, &record).as_bytes(), &record].concat(),
            )
        };
        write().map_err(|cause| self.error(cause))
    }

    /// Evicts the least recently used files until the cache fits in [`MAX_BYTES`].
    pub fn trim(&self) {
        trim(&self.folder, MAX_BYTES);
    }

    fn record<M: for<'de> Deserialize<'de>>(&self, component: &Hash) -> Option<CacheRecord<M>> {
        let [path, _] = self.paths(component);
        let bytes = fs::read(path).ok()?;
        let (checksum, json) = bytes.split_at_checked(blake3::OUT_LEN * 2)?;
        (self.checksum(component, json).as_bytes() == checksum)
            .then(|| serde_json::from_slice(json).ok())?
    }

    fn checksum(&self, component: &Hash, bytes: &[u8]) -> String {
        blake3::Hasher::new_keyed(&self.engine)
            .update(component.as_bytes())
            .update(bytes)
            .finalize()
            .to_string()
    }

    fn paths(&self, component: &Hash) -> [PathBuf; 2] {
        let key = self.checksum(component, b"");
        ["json", "cwasm"].map(|extension| self.folder.join(format!("{key}.{extension}")))
    }

    fn error(&self, cause: io::Error) -> CacheError {
        CacheError { folder: self.folder.clone(), cause }
    }
}

/// Other processes may be trimming too, so a file that cannot be read or removed is skipped.
fn trim(folder: &Path, max_bytes: u64) {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort();
    let mut total = 0;
    for (_, size, path) in files.into_iter().rev() {
        total += size;
        if total > max_bytes {
            _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_keeps_the_most_recently_used_files() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("old", 30), ("new", 10), ("middle", 20)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        trim(folder.path(), 250);
        assert_eq!(
            ["old", "middle", "new"].map(|name| folder.path().join(name).exists()),
            [false, true, true]
        );
    }

    #[test]
    fn an_entry_from_another_engine_is_a_cache_miss() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] =
            [1, 2].map(|engine| CompileCache::open(folder.path(), engine).unwrap());
        let manifest = serde_json::from_str(
            r#"{"version": "1", "description": "", "tools": [], "needs": [], "skipped": [], "settings": null, "stateful": false}"#,
        );
        let component = blake3::hash(b"component");
        ours.store(&component, &manifest.unwrap(), b"code").unwrap();
        assert!(ours.manifest(&component).is_some() && ours.verified_code(&component).is_some());
        assert!(
            theirs.manifest(&component).is_none() && theirs.verified_code(&component).is_none()
        );
    }
}

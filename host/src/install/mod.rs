//! Fetches plugins from git, the web and OCI registries, and publishes them. It runs no plugin
//! code.

mod credentials;
mod download;
mod error;
mod git;
mod marketplace;
mod oci;
mod pack;
mod registry;
mod source;
pub(crate) mod unpack;

use std::{fs, path::Path, time::Duration};

pub use error::InstallError;
pub use oci::push;
pub use source::{Format, Repository, Source};

pub use crate::project::Dirs;
use tempfile::TempDir;

use crate::{
    config::Pin,
    files::{self, WatchedFiles},
    plugin::Reader,
    project::PluginStore,
};

const STAGING_PREFIX: &str = ".staging-";
/// A staging folder that is unmodified for this long was left behind by a killed process.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Fetches plugins into the plugin store, where the resolver looks them up by their lockfile pins.
pub struct Installer(PluginStore);

/// A plugin that has been fetched.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// The plugin's entry for the lockfile.
    pub pin: Pin,
    /// The paths of the plugin's git submodules, which were not fetched.
    pub left_out: Vec<String>,
}

impl Installer {
    /// An installer that uses the plugin store in `dirs`.
    pub fn new(dirs: &Dirs) -> Self {
        Self(PluginStore::of(dirs))
    }

    /// Fetches the version that `source` currently points to.
    pub async fn latest(&self, source: &Source) -> Result<Fetched, InstallError> {
        let (place, entry) = match source {
            Source::Entry(name, market) => {
                let entry = marketplace::look_up(name, market, self.stage()?.path())?;
                (Source::Git(entry.place.clone()), Some(entry))
            }
            other => (other.clone(), None),
        };
        let staged = self.stage()?;
        let (pinned, left_out) = self.fetch_into(&place, staged.path()).await?;
        let (folder, inputs) = (staged.path().join("plugin"), WatchedFiles::default());
        let has_manifest = Reader::open(&folder, &inputs)?.manifest().is_some();
        let entry = entry.filter(|_| !has_manifest);
        add_manifest(&folder, entry.as_ref().map(|entry| &*entry.manifest))?;
        let content = PluginStore::seal(staged.path())?;
        self.0.keep(staged.path(), content)?;
        let (manifest, entry) = entry.map_or((None, None), |entry| match entry.private_source {
            Some(source) => (None, Some(source.to_string())),
            None => (Some(entry.manifest), None),
        });
        let pin = Pin {
            source: source.to_string(),
            pinned: pinned.to_string(),
            content,
            manifest,
            entry,
        };
        Ok(Fetched { pin, left_out })
    }

    /// Ensures that the store has exactly the pinned content. Returns whether it had to be fetched.
    pub async fn restore(&self, pin: &Pin) -> Result<bool, InstallError> {
        if self.0.check(pin.content).is_ok() {
            return Ok(false);
        }
        self.fetch_pinned(pin).await.map(|()| true)
    }

    /// Whether the pin's `source` really serves the pinned content. If so, the lockfile's author
    /// had the plugin, and is not guessing at a private repository that only this user can reach.
    pub async fn is_genuine(&self, pin: &Pin) -> bool {
        let place = |source| match source {
            Source::Entry(name, market) => {
                Ok(Source::Git(marketplace::look_up(&name, &market, self.stage()?.path())?.place))
            }
            other => Ok(other),
        };
        let is_same_location =
            match (Source::from_pin(&pin.source).and_then(place), Source::from_pin(&pin.pinned)) {
                (Ok(Source::Git(source)), Ok(Source::Git(pinned))) => {
                    let ([url, _, folder], [pinned_url, _, pinned_folder]) =
                        (source.parts(), pinned.parts());
                    (url, folder) == (pinned_url, pinned_folder)
                }
                (Ok(Source::Oci(source)), Ok(Source::Oci(pinned))) => {
                    (source.registry(), source.repository())
                        == (pinned.registry(), pinned.repository())
                }
                _ => pin.source == pin.pinned,
            };
        is_same_location && self.fetch_pinned(pin).await.is_ok()
    }

    async fn fetch_pinned(&self, pin: &Pin) -> Result<(), InstallError> {
        let staged = self.stage()?;
        self.fetch_into(&Source::from_pin(&pin.pinned)?, staged.path()).await?;
        add_manifest(&staged.path().join("plugin"), self.manifest_of(pin)?.as_deref())?;
        if PluginStore::seal(staged.path())? != pin.content {
            return Err(InstallError::Mismatch(credentials::redact_urls(&pin.pinned)));
        }
        Ok(self.0.keep(staged.path(), pin.content)?)
    }

    /// The manifest that a marketplace gave the plugin, from the lockfile or from that marketplace.
    fn manifest_of(&self, pin: &Pin) -> Result<Option<String>, InstallError> {
        let Some(entry) = &pin.entry else { return Ok(pin.manifest.clone()) };
        let Source::Entry(name, market) = entry.parse()? else {
            let why = "`entry` in the lockfile has to name an entry of a marketplace";
            return Err(InstallError::BadSource(credentials::redact(entry), why));
        };
        Ok(Some(marketplace::look_up(&name, &market, self.stage()?.path())?.manifest))
    }

    /// Fetches into `staged/plugin`. Returns the source with its commit or digest, and the skipped
    /// submodules.
    async fn fetch_into(
        &self,
        source: &Source,
        staged: &Path,
    ) -> Result<(Source, Vec<String>), InstallError> {
        let (scratch, folder) = (self.stage()?, staged.join("plugin"));
        let file = scratch.path().join("download");
        match source {
            Source::Git(repository) => {
                let (pinned, submodules) = git::export(repository, scratch.path(), &folder)?;
                Ok((Source::Git(pinned), submodules))
            }
            Source::Download(url, format) => {
                download::get(url, &file).await?;
                unpack::file(&file, *format, &folder)?;
                unpack::unwrap_lone_folder(&folder, scratch.path())?;
                Ok((source.clone(), Vec::new()))
            }
            Source::Oci(reference) => {
                let (pinned, format) = oci::pull(reference, &file).await?;
                unpack::file(&file, format, &folder)?;
                Ok((Source::Oci(pinned), Vec::new()))
            }
            Source::Entry(..) => {
                Err(InstallError::BadSource(source.to_string(), "it is not pinned"))
            }
        }
    }

    /// Creates an empty staging folder inside the plugin store, so that one rename moves it into
    /// place. Also deletes abandoned staging folders.
    fn stage(&self) -> Result<TempDir, InstallError> {
        let shelf = &self.0.0;
        files::create_private_folder(shelf)?;
        for entry in fs::read_dir(shelf)?.flatten() {
            let age = entry.metadata().and_then(|metadata| metadata.modified()).ok();
            if entry.file_name().as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
                && age
                    .and_then(|since| since.elapsed().ok())
                    .is_some_and(|age| age > ABANDONED_AFTER)
            {
                _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(shelf)?)
    }
}

fn add_manifest(folder: &Path, manifest: Option<&str>) -> Result<(), InstallError> {
    let Some(manifest) = manifest else { return Ok(()) };
    let mut tree = unpack::FolderWriter::open(folder)?;
    tree.file(Path::new("plugin.json"), false, manifest.as_bytes())
}

//! Why a plugin was not fetched or published.

use std::io;

use super::credentials::VARIABLE;

/// Why a plugin was not fetched or published. Nothing has been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// This text names no source, for this reason.
    #[error("`{0}` cannot be a source: {1}. `toolcrib add --help` shows each form")]
    BadSource(String, &'static str),
    /// The URL of this download, which is shown without it, may hold a credential.
    #[error(
        "`{0}` cannot be a source: its password or query may be a secret, and the lockfile would hold it. Leave that out of the URL, and set {VARIABLE} to it instead, as in `https://HOST/?private_token=TOKEN` or `https://USER:PASSWORD@HOST/`"
    )]
    CredentialInUrl(String),
    /// This entry of `TOOLCRIB_DOWNLOAD_AUTH`, counted from one, is malformed.
    #[error(
        "entry {0} of {VARIABLE} is not a URL. Each is such as `https://HOST/?private_token=TOKEN`, with spaces between them"
    )]
    BadDownloadAuth(usize),
    /// Git failed on this repository, with these words.
    #[error("git cannot get {0}: {1}")]
    Git(String, String),
    /// This address cannot be read or written, for this reason.
    #[error("cannot use {0}: {1}")]
    Remote(String, String),
    /// A marketplace cannot give the plugin, for this reason.
    #[error("{0}")]
    Marketplace(String),
    /// This file of the plugin is refused, for this reason.
    #[error("the plugin's `{0}` is refused: {1}")]
    BadFile(String, String),
    /// An archive cannot be read, for this reason.
    #[error("its archive is damaged, or is no archive: {0}")]
    BadArchive(String),
    /// The plugin is past a limit.
    #[error(
        "a plugin may have 20,000 files and 512 MiB, and this has more. Name its own folder, if it has one"
    )]
    TooLarge,
    /// What came from this source is not what was pinned.
    #[error("{0} no longer has what the lockfile pins. If you expect that, run `toolcrib update`")]
    Mismatch(String),
    /// This machine's own files cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
}

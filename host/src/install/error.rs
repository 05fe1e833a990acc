//! Why a plugin was not fetched or published.

use std::io;

/// The environment variable that lists URL prefixes with their credentials. Each prefix names its
/// server, so an untrusted lockfile cannot send a credential elsewhere.
pub const VARIABLE: &str = "TOOLCRIB_DOWNLOAD_AUTH";

/// Why a plugin was not fetched or published. Nothing has been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// The text is not a valid source, for the reason given.
    #[error("`{0}` cannot be a source: {1}. `toolcrib add --help` shows each form")]
    BadSource(String, &'static str),
    /// A download URL may contain a credential. The URL here is redacted.
    #[error(
        "`{0}` cannot be a source: its password or query may be a secret, and the lockfile would hold it. Leave that out of the URL, and set {VARIABLE} to it instead, as in `https://HOST/?private_token=TOKEN` or `https://USER:PASSWORD@HOST/`"
    )]
    CredentialInUrl(String),
    /// This entry of `TOOLCRIB_DOWNLOAD_AUTH`, counted from one, is malformed.
    #[error(
        "entry {0} of {VARIABLE} is not a URL. Each is such as `https://HOST/?private_token=TOKEN`, with spaces between them"
    )]
    BadDownloadAuth(usize),
    /// Git failed on the repository, with the message given.
    #[error("git cannot get {0}: {1}")]
    Git(String, String),
    /// A download, pull or push failed at the address, for the reason given.
    #[error("cannot use {0}: {1}")]
    Remote(String, String),
    /// A marketplace cannot provide the plugin, for the reason given.
    #[error("{0}")]
    Marketplace(String),
    /// A file of the plugin is rejected, for the reason given.
    #[error("the plugin's `{0}` is refused: {1}")]
    BadFile(String, String),
    /// An archive cannot be read, for the reason given.
    #[error("its archive is damaged, or is no archive: {0}")]
    BadArchive(String),
    /// The plugin exceeds the limit on size or file count.
    #[error(
        "a plugin may have 20,000 files and 512 MiB, and this has more. Name its own folder, if it has one"
    )]
    TooLarge,
    /// The content fetched from this source does not match the pinned hash.
    #[error("{0} no longer has what the lockfile pins. If you expect that, run `toolcrib update`")]
    Mismatch(String),
    /// A local file operation failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

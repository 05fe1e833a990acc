//! Packs a plugin's folder into a reproducible archive.

use std::path::{Path, PathBuf};

use flate2::{Compression, write::GzEncoder};
use walkdir::WalkDir;

use super::{
    InstallError,
    unpack::{MAX_BYTES, MAX_FILES},
};
use crate::files::{is_hidden, walk_error};

/// The hidden files that belong to a plugin. Others, such as `.env`, are private to the author.
const HIDDEN_PARTS: [&str; 5] = [".claude-plugin", ".github", ".plugin", ".mcp.json", ".lsp.json"];

/// Returns the `.tar.gz` archive of `root`, and the hidden files that were left out.
pub fn folder(root: &Path) -> Result<(Vec<u8>, Vec<PathBuf>), InstallError> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    archive.sparse(false);
    let (mut left_out, mut files, mut bytes) = (Vec::new(), 0, 0);
    let entries =
        WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| {
            let is_private_file = is_hidden(entry.path())
                && !HIDDEN_PARTS.iter().any(|part| entry.file_name() == *part);
            left_out.extend(is_private_file.then(|| entry.path().to_owned()));
            !is_private_file
        });
    for entry in entries {
        let entry = entry.map_err(walk_error)?;
        (files, bytes) = (files + 1, bytes + entry.path().symlink_metadata()?.len());
        if files > MAX_FILES || bytes > MAX_BYTES {
            return Err(InstallError::TooLarge);
        }
        let name = entry.path().strip_prefix(root).map_err(std::io::Error::other)?;
        archive.append_path_with_name(entry.path(), name)?;
    }
    Ok((archive.into_inner()?.finish()?, left_out))
}

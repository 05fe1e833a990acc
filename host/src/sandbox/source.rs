//! The origin of a component's bytes. A file is read on demand, and its bytes are not kept in memory.

use std::{
    borrow::Cow,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{ComponentError, error::MAX_BYTES};

const MAGIC: &[u8] = b"\0asm";
const CORE_MODULE: &[u8] = b"\0asm\x01\0\0\0";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ComponentSource {
    File(PathBuf),
    Bytes(Arc<[u8]>),
}

impl ComponentSource {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Bytes(_) => None,
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::File(path) => {
                fs::metadata(path).map_or(0, |file| file.len().min(MAX_BYTES) as usize)
            }
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub fn digest(&self) -> Result<blake3::Hash, ComponentError> {
        self.read().map(|bytes| blake3::hash(&bytes))
    }

    /// Whether the component contains a WASI 0.3 name such as `wasi:cli/stdout@0.3.0`. Used to
    /// explain a failed load.
    pub(super) fn names_wasi_3(&self) -> bool {
        let is_wasi = |before: &[u8]| {
            before
                .rsplit(|&byte| !(byte.is_ascii_lowercase() || b"-/:".contains(&byte)))
                .next()
                .is_some_and(|name| name.windows(5).any(|part| part == b"wasi:"))
        };
        self.read().is_ok_and(|bytes| {
            memchr::memmem::find_iter(&bytes, "@0.3.").any(|at| is_wasi(&bytes[..at]))
        })
    }

    /// Reads the bytes, and checks that their size and header are those of a component.
    pub(super) fn read(&self) -> Result<Cow<'_, [u8]>, ComponentError> {
        let bytes = match self {
            Self::Bytes(bytes) => Cow::Borrowed(&**bytes),
            Self::File(path) => {
                let metadata = fs::metadata(path).map_err(ComponentError::Unreadable)?;
                if !metadata.is_file() {
                    return Err(ComponentError::NotWasm);
                }
                check_size(metadata.len())?;
                Cow::Owned(fs::read(path).map_err(ComponentError::Unreadable)?)
            }
        };
        check_size(bytes.len() as u64)?;
        match &*bytes {
            start if start.starts_with(CORE_MODULE) => Err(ComponentError::CoreModule),
            start if start.starts_with(MAGIC) || MAGIC.starts_with(start) => Ok(bytes),
            _ => Err(ComponentError::NotWasm),
        }
    }
}

fn check_size(size: u64) -> Result<(), ComponentError> {
    match size {
        0 => Err(ComponentError::Empty),
        1..=MAX_BYTES => Ok(()),
        _ => Err(ComponentError::TooLarge(size)),
    }
}

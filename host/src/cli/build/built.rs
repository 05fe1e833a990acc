//! What a compiler has made.

use std::path::PathBuf;

use crate::cli::language::Language;

/// A component that has been built, and the folder of its source.
pub struct Built {
    pub name: String,
    pub language: Language,
    pub source: PathBuf,
    pub component: PathBuf,
}

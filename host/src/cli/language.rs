//! The languages that plugins are written in, and how a project in each is recognized.

use std::path::Path;

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
}

impl Language {
    /// The language of the project in `folder`, if one is there.
    pub fn of(folder: &Path) -> Option<Self> {
        let is_here = |language: &&Self| {
            language.marker_files().iter().any(|file| folder.join(file).is_file())
        };
        Self::value_variants().iter().find(is_here).copied()
    }

    fn marker_files(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Python => &["plugin.py"],
            Self::Js => &["plugin.js", "plugin.ts"],
        }
    }

    /// Whether a file or folder at the top of a project serves only to build or test it.
    pub fn is_source(self, name: &str) -> bool {
        let own: &[_] = match self {
            Self::Rust => {
                &["Cargo.lock", "build.rs", "src", "benches", "examples", "target", "wit"]
            }
            Self::Python => &["pyproject.toml", "uv.lock", "venv", "__pycache__"],
            Self::Js => &["package.json", "package-lock.json", "tsconfig.json", "node_modules"],
        };
        let common = ["tests", "plugins", "toolcrib.toml", "toolcrib.lock"];
        [own, self.marker_files(), &common].iter().any(|names| names.contains(&name))
    }
}

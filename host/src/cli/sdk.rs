//! The SDKs, embedded in the binary so that a plugin project needs no checkout and no registry.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use super::language::Language;

/// The folder for a project's copy of the SDK. `build` keeps it in sync with the binary.
pub const FOLDER: &str = ".toolcrib";

/// Each file's path inside [`FOLDER`], and its text.
type Files = &'static [(&'static str, &'static str)];

/// `shared` holds symlinks to the SDK folders, which `cargo package` replaces with their files.
macro_rules! embed {
    ($($to:literal <- $from:literal: [$($file:literal),*],)*) => {
        &[$($((concat!($to, $file), include_str!(concat!("../../shared/", $from, $file))),)*)*]
    };
}

const INTERFACE: Files = embed! { "wit/" <- "wit/": ["plugin.wit"], };

const RUST: Files = embed! {
    "rust/src/" <- "rust/": [
        "error.rs", "host.rs", "http/mod.rs", "http/wasi.rs", "lib.rs", "need.rs", "output.rs",
        "plugin.rs", "returns.rs", "schema.rs"
    ],
    "rust/macros/src/" <- "macros/": ["lib.rs", "parameter.rs", "plugin.rs", "tool.rs"],
};

/// Standalone manifests, because the SDK's real ones inherit from this repository's workspace.
const RUST_MANIFESTS: Files = &[
    ("rust/Cargo.toml", include_str!("../../templates/rust-sdk.toml")),
    ("rust/macros/Cargo.toml", include_str!("../../templates/rust-sdk-macros.toml")),
];

const PYTHON: Files = embed! {
    "python/toolcrib/" <- "python/": [
        "__init__.py", "_component.py", "_debug.py", "_host.py", "_library.py", "_needs.py", "_output.py",
        "_plugin.py", "_shapes.py", "http.py"
    ],
};

const JS: Files = embed! {
    "js/" <- "js/": [
        "bundle.js", "component.js", "fetch.js", "host.js", "index.js", "needs.js", "output.js",
        "plugin.js"
    ],
};

/// Writes the SDK into `project`. Skips unchanged files, to avoid needless rebuilds.
pub fn write(project: &Path, language: Language) -> Result<()> {
    let parts: &[Files] = match language {
        Language::Rust => &[INTERFACE, RUST, RUST_MANIFESTS],
        Language::Python => &[INTERFACE, PYTHON],
        Language::Js => &[INTERFACE, JS],
    };
    for (path, text) in parts.iter().copied().flatten() {
        let path = project.join(FOLDER).join(path);
        if !fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            write_file(&path, text)?;
        }
    }
    Ok(())
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

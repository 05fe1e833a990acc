//! The SDKs, which the binary carries so that a project needs no checkout and no registry.

use std::{fs, path::Path};

use anyhow::{Context, Result};

use super::language::Language;

/// Where a project has its copy. `build` keeps it in step with the binary.
pub const FOLDER: &str = ".toolcrib";

/// Files by their path in the copy.
type Files = &'static [(&'static str, &'static str)];

/// `shared` holds links to these folders, which `cargo package` replaces with their files.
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

/// The SDK's own manifests inherit from this repository's workspace.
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

/// Writes only what differs, so that nothing is rebuilt for no reason.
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

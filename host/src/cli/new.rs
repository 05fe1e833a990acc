//! `toolcrib new`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use super::{Exit, language::Language, sdk, terminal};

const MAX_NAME: usize = 64;
/// Crate names that would clash with Rust or the SDK, and the name of the plugin folder.
const RESERVED_NAMES: [&str; 11] = [
    "alloc",
    "core",
    "crate",
    "plugins",
    "proc-macro",
    "self",
    "std",
    "super",
    "test",
    "toolcrib-sdk",
    "toolcrib-sdk-macros",
];

#[derive(Args)]
pub struct New {
    /// The folder to make. Its name is the plugin's
    #[arg(value_name = "NAME", value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, value_enum, default_value = "rust", ignore_case = true)]
    lang: Language,
}

/// Each file's path in the project, and its text with `PLUGIN_NAME` for the name.
macro_rules! template {
    ($language:literal: $($path:literal $(from $stored:literal)?),*) => {
        &[$(($path, template!(@text $language, $($stored,)? $path))),*]
    };
    (@text $language:literal, $stored:literal $(, $path:literal)?) => {
        include_str!(concat!("../../templates/", $language, "/", $stored))
    };
}

fn template(language: Language) -> &'static [(&'static str, &'static str)] {
    // Manifests and `.gitignore` are stored under other names, or Cargo and git would act on them
    // in this repository.
    match language {
        Language::Rust => template!("rust":
            "Cargo.toml" from "manifest.toml", "src/lib.rs", "tests/sandbox.rs",
            ".gitignore" from "gitignore"),
        Language::Python => template!("python":
            "pyproject.toml" from "manifest.toml", "plugin.py", "tests/test_plugin.py",
            ".gitignore" from "gitignore"),
        Language::Js => template!("js":
            "package.json", "plugin.js", "tests/plugin.test.js", ".gitignore" from "gitignore"),
    }
}

impl New {
    pub fn run(self) -> Result<Exit> {
        let (folder, shown) = (&self.folder, self.folder.display());
        let name = name_of(folder)?;
        ensure!(
            !folder.exists() || fs::read_dir(folder).is_ok_and(|mut old| old.next().is_none()),
            "{shown} is already there, and is not an empty folder. Choose another name"
        );
        for (path, text) in template(self.lang) {
            sdk::write_file(&folder.join(path), &text.replace("PLUGIN_NAME", &name))?;
        }
        sdk::write(folder, self.lang)?;

        let test = match self.lang {
            Language::Rust => "cargo test",
            Language::Python => "pytest",
            Language::Js => "npm test",
        };
        let word = shown.to_string();
        let word = shlex::try_quote(&word)?;
        terminal::note(
            "created",
            format_args!(
                "{shown}. `{test}` in it runs its tests. To try it:\n\
                 toolcrib build {word}\ntoolcrib call {name}.greet name=Ada"
            ),
        );
        Ok(Exit::Done)
    }
}

/// The folder's name, if it is valid in a tool key and as a Cargo, pip and npm package name.
fn name_of(folder: &Path) -> Result<String> {
    let path = std::path::absolute(folder).context("the plugin needs a name")?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.ends_with(is_plain)
            && name.chars().all(|c| is_plain(c) || "-_".contains(c))
            && name.len() <= MAX_NAME,
        "`{name}` cannot be a plugin's name. Use up to {MAX_NAME} small letters, digits, `-` and `_`, as in `my-tools`"
    );
    ensure!(
        !RESERVED_NAMES.contains(&&*name.replace('_', "-")),
        "the name `{name}` is taken. Choose another"
    );
    Ok(name)
}

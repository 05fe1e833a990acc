//! Builds Rust plugins with Cargo.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::Built;
use crate::cli::terminal;

const TARGET: &str = "wasm32-wasip2";
/// A component is linked once and compiled on every machine that runs it, so small is fast.
const PROFILE: [&str; 2] = ["profile.release.lto=true", "profile.release.codegen-units=1"];

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    filenames: Vec<PathBuf>,
}

/// Each plugin that was built, or `None` if Cargo has shown why it could not build them.
pub fn build(source: &Path) -> Result<Option<Vec<Built>>> {
    let mut built = Vec::new();
    for (root, packages) in find_plugins(source)? {
        add_target(&root)?;
        let mut command = cargo(&root);
        command.args([
            "build",
            "--release",
            "--lib",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        command.args(PROFILE.iter().flat_map(|setting| ["--config", setting]));
        command.args(packages.iter().flat_map(|package| ["--package", &package.id]));
        let output = run(&mut command)?;
        if !output.status.success() {
            return Ok(None);
        }
        let lines = output.stdout.split(|&byte| byte == b'\n');
        let artifacts: Vec<Artifact> =
            lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        for package in packages {
            let files = artifacts
                .iter()
                .filter(|artifact| artifact.package_id == package.id)
                .flat_map(|artifact| &artifact.filenames);
            let component = files
                .into_iter()
                .find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
            let component = component
                .with_context(|| format!("Cargo built no .wasm file for {}", package.name))?
                .clone();
            built.push(Built {
                name: package.name,
                source: package.manifest_path.with_file_name(""),
                component,
            });
        }
    }
    Ok(Some(built))
}

/// The `cdylib` packages in or just under `source`, by workspace.
fn find_plugins(source: &Path) -> Result<BTreeMap<PathBuf, Vec<Package>>> {
    let shown = source.display();
    let unreadable = || format!("cannot open {shown}. Name a plugin's crate, or a folder of them");
    let source = source.canonicalize().with_context(unreadable)?;
    let is_crate = |folder: &PathBuf| folder.join("Cargo.toml").is_file();
    let crates: Vec<_> = if is_crate(&source) {
        vec![source.clone()]
    } else {
        fs::read_dir(&source)
            .with_context(unreadable)?
            .flatten()
            .map(|entry| entry.path())
            .filter(is_crate)
            .collect()
    };
    ensure!(
        !crates.is_empty(),
        "there is no Cargo.toml in {shown} or the folders in it. Name a plugin's crate, or a folder of them"
    );

    let mut workspaces = BTreeMap::new();
    for folder in crates {
        let output = run(cargo(&folder).args(["metadata", "--no-deps", "--format-version=1"]))?;
        ensure!(
            output.status.success(),
            "Cargo cannot read {}",
            folder.join("Cargo.toml").display()
        );
        let Metadata { workspace_root, mut packages } = serde_json::from_slice(&output.stdout)?;
        packages.retain(|package| {
            let is_inside =
                package.manifest_path.canonicalize().is_ok_and(|path| path.starts_with(&source));
            is_inside
                && package
                    .targets
                    .iter()
                    .any(|target| target.crate_types.iter().any(|ty| ty == "cdylib"))
        });
        if !packages.is_empty() {
            workspaces.insert(workspace_root, packages);
        }
    }
    ensure!(
        !workspaces.is_empty(),
        "no crate in {shown} is a plugin. Put `crate-type = [\"cdylib\"]` under [lib] in its Cargo.toml"
    );
    Ok(workspaces)
}

fn add_target(root: &Path) -> Result<()> {
    let libraries = run(Command::new("rustc").current_dir(root).args([
        "--print",
        "target-libdir",
        "--target",
        TARGET,
    ]))?;
    if Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
        return Ok(());
    }
    terminal::note("adding", format_args!("Rust's {TARGET} target"));
    match run(Command::new("rustup").current_dir(root).args(["target", "add", TARGET])) {
        Ok(output) if output.status.success() => Ok(()),
        _ => {
            bail!("Rust's {TARGET} target is missing. Install it with `rustup target add {TARGET}`")
        }
    }
}

fn cargo(folder: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or(OsString::from("cargo")));
    command.current_dir(folder);
    command
}

fn run(command: &mut Command) -> Result<Output> {
    let program = command.get_program().display().to_string();
    command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}. Install Rust from https://rustup.rs"))
}

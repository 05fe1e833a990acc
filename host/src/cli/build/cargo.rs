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
use crate::cli::{language::Language, sdk, terminal};

const TARGET: &str = "wasm32-wasip2";
/// LTO shrinks the component, which every machine that runs it has to compile. SIMD saves fuel,
/// because loops need fewer iterations.
const RELEASE: &[&str] = &[
    "--release",
    "--config=profile.release.lto=true",
    "--config=profile.release.codegen-units=1",
    "--config=target.wasm32-wasip2.rustflags=['-Ctarget-feature=+simd128']",
];
const DEBUG: &[&str] = &["--config=profile.dev.debug='line-tables-only'"];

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

/// Returns `None` if the build failed. Cargo has then printed its errors.
pub fn build(crates: &[&Path], debug: bool) -> Result<Option<Vec<Built>>> {
    let mut built = Vec::new();
    for (root, packages) in find_plugins(crates)? {
        add_target(&root)?;
        let mut command = cargo(&root);
        command.args([
            "build",
            "--lib",
            "--target",
            TARGET,
            "--message-format=json-render-diagnostics",
        ]);
        command.args(if debug { DEBUG } else { RELEASE });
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
                language: Language::Rust,
                source: package.manifest_path.with_file_name(""),
                component,
            });
        }
    }
    Ok(Some(built))
}

/// The `cdylib` packages in or under `crates`, by workspace.
fn find_plugins(crates: &[&Path]) -> Result<BTreeMap<PathBuf, Vec<Package>>> {
    let mut workspaces = BTreeMap::new();
    for folder in crates {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
        if manifest.contains(&format!("\"{}/rust\"", sdk::FOLDER)) {
            sdk::write(folder, Language::Rust)?;
        }
        let output = run(cargo(folder).args(["metadata", "--no-deps", "--format-version=1"]))?;
        ensure!(
            output.status.success(),
            "Cargo cannot read {}",
            folder.join("Cargo.toml").display()
        );
        let Metadata { workspace_root, mut packages } = serde_json::from_slice(&output.stdout)?;
        packages.retain(|package| {
            let is_inside = dunce::canonicalize(&package.manifest_path)
                .is_ok_and(|path| crates.iter().any(|folder| path.starts_with(folder)));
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

//! Builds Python plugins with componentize-py, and JavaScript ones with jco.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Built;
use crate::cli::{language::Language, sdk, terminal};

const PYTHON_TOOLCHAIN: &str = "`pip install componentize-py`";
const JS_TOOLCHAIN: &str = "`npm install --global @bytecodealliance/jco`, on Node.js 26 or later";
const VIRTUAL_ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

#[derive(Deserialize)]
struct Package {
    name: String,
}

#[derive(Deserialize)]
struct PyProject {
    project: Package,
}

/// Builds the project in `source` into the file `component`. Returns `None` if the build failed,
/// after printing the compiler's errors.
pub fn build(
    language: Language,
    source: &Path,
    component: PathBuf,
    debug: bool,
) -> Result<Option<Built>> {
    let (name, mut command) = match language {
        Language::Python => python(source, debug)?,
        _ => javascript(source, debug)?,
    };
    // An npm package's name may have a scope before it.
    let name = name.rsplit('/').next().unwrap_or_default().to_owned();
    ensure!(
        !name.is_empty() && !name.starts_with('.') && !name.contains(['\\', ':']),
        "`{name}` cannot be a plugin's name. Change the name of the project in {}",
        source.display()
    );
    sdk::write(source, language)?;
    terminal::note("building", &name);
    command.arg("-o").arg(&component).current_dir(source).stderr(Stdio::inherit());
    let output = command.output();
    let output =
        output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    if !output.status.success() {
        io::stderr().write_all(&output.stdout)?;
        return Ok(None);
    }
    Ok(Some(Built { name, language, source: source.to_owned(), component }))
}

fn python(source: &Path, debug: bool) -> Result<(String, Command)> {
    let PyProject { project } = read(source, "pyproject.toml", |text| Ok(toml::from_str(text)?))?;
    let venv =
        VIRTUAL_ENVIRONMENTS.map(|name| source.join(name)).into_iter().find(|venv| venv.is_dir());
    let bin = venv.as_ref().map(|venv| venv.join(if cfg!(windows) { "Scripts" } else { "bin" }));
    let mut command = find("componentize-py", bin, PYTHON_TOOLCHAIN)?;
    command
        .envs(venv.map(|venv| ("VIRTUAL_ENV", venv)))
        .args(["--quiet", "--world=plugin", "--wit-path"])
        .arg(Path::new(sdk::FOLDER).join("wit"))
        .args(["componentize", "--python-path=.", "--python-path"])
        .arg(Path::new(sdk::FOLDER).join("python"))
        .arg(if debug { "toolcrib._debug" } else { "toolcrib._component" });
    Ok((project.name, command))
}

fn javascript(source: &Path, debug: bool) -> Result<(String, Command)> {
    let Package { name } = read(source, "package.json", |text| Ok(serde_json::from_str(text)?))?;
    let mut command = find("jco", Some(source.join("node_modules/.bin")), JS_TOOLCHAIN)?;
    let sdk = Path::new(sdk::FOLDER);
    command
        .env("TOOLCRIB_DEBUG", if debug { "1" } else { "" })
        .args(["componentize", "--disable=fetch-event", "--bundle", "--bundle-config"])
        .arg(sdk.join("js/bundle.js"))
        .arg("--wit")
        .arg(sdk.join("wit"))
        .arg(sdk.join("js/component.js"));
    Ok((name, command))
}

fn read<T>(source: &Path, file: &str, parse: fn(&str) -> Result<T>) -> Result<T> {
    let path = source.join(file);
    let read = || parse(fs::read_to_string(&path)?.trim_start_matches('\u{feff}'));
    read().with_context(|| format!("cannot read the project's name from {}", path.display()))
}

/// Finds a program in the project's `local_bin` folder, or else in `PATH`.
fn find(program: &str, local_bin: Option<PathBuf>, install: &str) -> Result<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::join_paths(local_bin.into_iter().chain(env::split_paths(&path)))?;
    let found = which::which_in_global(program, Some(folders)).ok().and_then(|mut all| all.next());
    found
        .map(Command::new)
        .with_context(|| format!("{program} is not installed. Install it with {install}"))
}

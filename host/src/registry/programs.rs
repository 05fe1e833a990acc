//! The files of a project that an MCP server's command runs. What those load in turn cannot be known.

use std::path::{Path, PathBuf};

use super::{Builder, paths::Trail, servers::folder_named};
use crate::{
    files::has_extension,
    plugin::{Declaration, Piece, pieces},
};

/// A server may change the other files that its arguments name, such as its data.
const SCRIPTS: [&str; 16] = [
    "bash", "cjs", "dll", "go", "jar", "js", "lua", "mjs", "mts", "php", "pl", "ps1", "py", "rb",
    "sh", "ts",
];

pub struct Program {
    pub path: PathBuf,
    /// The word of the declaration that names it.
    pub name: String,
}

/// The command, and each argument that is a script or has no extension. Paths start at `root`.
pub fn programs(builder: &Builder, root: &Path, declaration: &Declaration) -> Vec<Program> {
    let Ok(project) = builder.project_folder() else { return Vec::new() };
    let fill = |piece: Piece<'_>| match piece {
        Piece::Text(text) => Some(text.to_owned()),
        Piece::Variable { name, default } => match folder_named(builder, root, None, name) {
            Some(folder) => folder.into_os_string().into_string().ok(),
            None => std::env::var(name).ok().or(default.map(str::to_owned)),
        },
    };
    let path_of = |text: &String| {
        pieces(text).into_iter().map(fill).collect::<Option<String>>().map(PathBuf::from)
    };
    let folder = root.join(declaration.cwd.as_ref().and_then(path_of).unwrap_or_default());

    // A bare command is looked up in PATH.
    let command = declaration.command.iter().filter_map(|name| {
        Some((name, root.join(path_of(name).filter(|path| path.components().count() > 1)?)))
    });
    let is_script = |path: &PathBuf| {
        path.extension().is_none() || SCRIPTS.iter().any(|kind| has_extension(path, kind))
    };
    let scripts = declaration
        .args
        .iter()
        .filter_map(|name| Some((name, folder.join(path_of(name).filter(is_script)?))));
    let is_in_the_project = |path: &Path| {
        let trail = Trail::of(path).ok().filter(|_| path.is_file());
        trail.is_some_and(|trail| {
            trail
                .turns
                .iter()
                .chain([&trail.end])
                .any(|step| step.starts_with(&project) && *step != project)
        })
    };
    let files = command.chain(scripts).filter(|(_, path)| is_in_the_project(path));
    files.map(|(name, path)| Program { path, name: name.clone() }).collect()
}

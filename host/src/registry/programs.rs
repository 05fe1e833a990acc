//! The files of a project that an MCP server's command runs. What those load in turn cannot be known.

use std::path::{Path, PathBuf};

use super::{Builder, paths::Trail, servers::folder_named};
use crate::{
    files::has_extension,
    plugin::{Declaration, Piece, pieces},
};

/// A server may change the other files that its arguments name, such as its data.
const SCRIPTS: &[&str] = &[
    "bash", "cjs", "cts", "dll", "go", "jar", "js", "jsx", "lua", "mjs", "mts", "php", "pl", "ps1",
    "py", "rb", "sh", "ts", "tsx",
];
/// These run the first file among their arguments, whatever it is called.
const INTERPRETERS: &[&str] =
    &["bash", "bun", "node", "perl", "php", "python", "ruby", "sh", "zsh"];

pub struct Program {
    pub path: PathBuf,
    /// The word of the declaration that names it.
    pub name: String,
}

/// The command, and each script or executable among the arguments. Paths start at `root`.
pub fn programs(builder: &Builder, root: &Path, declaration: &Declaration) -> Vec<Program> {
    let Ok(project) = builder.project_folder() else { return Vec::new() };
    let fill = |piece: Piece<'_>| match piece {
        Piece::Text(text) => Some(text.to_owned()),
        Piece::Variable { name, default } => match folder_named(builder, root, None, name) {
            Some(folder) => folder.into_os_string().into_string().ok(),
            None => std::env::var(name).ok().or(default.map(str::to_owned)),
        },
    };
    let path_of = |text: &str| {
        pieces(text).into_iter().map(fill).collect::<Option<String>>().map(PathBuf::from)
    };
    let folder = root.join(declaration.cwd.as_deref().and_then(path_of).unwrap_or_default());

    // A bare command is looked up in PATH.
    let command = declaration.command.iter().filter_map(|name| {
        let path = path_of(name).filter(|path| path.components().count() > 1)?;
        Some(Program { path: root.join(path), name: name.clone() })
    });
    let program =
        declaration.command.as_deref().and_then(|command| Path::new(command).file_stem()?.to_str());
    let is_interpreter =
        program.is_some_and(|name| INTERPRETERS.contains(&name.trim_end_matches(char::is_numeric)));
    let operand = declaration.args.iter().find(|text| is_interpreter && !text.starts_with('-'));
    // A word may be a whole command, as after `sh -c`.
    let words = declaration.args.iter().flat_map(|text| {
        [text.as_str()].into_iter().chain(text.split(' ').filter(move |word| word != text))
    });
    let scripts = words.filter_map(|name| Some((name, folder.join(path_of(name)?)))).flat_map(
        |(name, path)| {
            let is_operand = operand.is_some_and(|operand| operand == name);
            let is_script = is_operand
                || SCRIPTS.iter().any(|kind| has_extension(&path, kind))
                || is_executable(&path);
            // Python and Node.js find these from a module's or a folder's name.
            let implied =
                [".py", ".js", "/__main__.py", "/index.js"].into_iter().filter(move |_| is_operand);
            implied.chain(is_script.then_some("")).map(move |ending| {
                let mut path = path.clone();
                path.as_mut_os_string().push(ending);
                Program { path, name: format!("{name}{ending}") }
            })
        },
    );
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
    command.chain(scripts).filter(|program| is_in_the_project(&program.path)).collect()
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return path.extension().is_none()
        && path
            .metadata()
            .is_ok_and(|found| std::os::unix::fs::MetadataExt::mode(&found) & 0o111 != 0);
    #[cfg(not(unix))]
    has_extension(path, "exe")
}

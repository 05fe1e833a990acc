//! Lists the project's paths that lead outside its folder, and so need the user's trust.

use std::path::{Path, PathBuf};

use crate::{
    config::LOCK_NAME,
    grant::quoted,
    load::{
        Given, LoadRequest,
        discover::{Found, Origin},
    },
    plugin,
    project::{PluginFolder, ResolvedPath, without_dots},
};

/// A line for each plugin, plugin folder, agent, config or lockfile outside the config's folder.
pub fn outside(request: &LoadRequest, found: &[Found]) -> Vec<String> {
    let Ok(project) = request.project.folder() else { return Vec::new() };
    // Paths that the user gave on the command line or in code need no trust.
    let user_folder = match &request.project.plugin_folder {
        Some(PluginFolder::Named(folder)) => without_dots(folder)
            .is_ok_and(|spelled| !spelled.starts_with(&project))
            .then_some(folder.as_path()),
        _ => None,
    };
    let is_chosen_by_project = |path: &&Path| {
        !request.given.iter().any(|given| matches!(given, Given::Path(named) if named == path))
            && user_folder.is_none_or(|folder| path.parent() != Some(folder))
    };
    // A pinned plugin is stored under its digest, so it cannot point at the user's files.
    let plugins = found.iter().filter(|plugin| !matches!(plugin.origin, Origin::Pinned(..)));
    let plugins = plugins.filter_map(|plugin| plugin.origin.path()).filter(is_chosen_by_project);
    let agents = request.agent_folder().into_iter().flat_map(|folder| plugin::agent_files(&folder));
    let paths = (plugins.chain(request.config().path()).map(PathBuf::from))
        .chain(request.project_file(LOCK_NAME))
        .chain(request.project.plugin_dir().filter(|_| user_folder.is_none()))
        .chain(agents);
    let lines = paths.filter_map(|path| {
        let end = ResolvedPath::of(&path).ok()?.end;
        // Relative to the project, so that the line is the same wherever the command is run.
        let path = path.strip_prefix(request.config().resolve("")).unwrap_or(&path);
        let path = without_dots(&project.join(path)).ok()?;
        let name = quoted(path.strip_prefix(&project).unwrap_or(&path).display());
        match &end {
            end if end.starts_with(&project) => None,
            end if *end == path => Some(format!("{name}, which is outside this folder")),
            end => Some(format!(
                "{name}, which leads outside this folder, to {}",
                quoted(end.display())
            )),
        }
    });
    lines.collect()
}

//! The paths by which a project would have Toolcrib read or write outside it.

use std::path::{Path, PathBuf};

use crate::{
    config::LOCK_NAME,
    grant::quoted,
    load::{
        Given, LoadRequest,
        discover::{Found, Origin},
    },
    plugin,
    project::{PluginFolder, Trail, without_dots},
};

/// A line for each plugin, plugin folder, agent, config or lockfile that lies outside the config's folder.
pub fn outside(request: &LoadRequest, found: &[Found]) -> Vec<String> {
    let Ok(project) = request.project.folder() else { return Vec::new() };
    // What the user has named on the command line or in code is not the project's doing.
    let own_folder = match &request.project.plugin_folder {
        Some(PluginFolder::Named(folder)) => without_dots(folder)
            .is_ok_and(|spelled| !spelled.starts_with(&project))
            .then_some(folder.as_path()),
        _ => None,
    };
    let is_the_projects = |path: &&Path| {
        !request.given.iter().any(|given| matches!(given, Given::Path(named) if named == path))
            && own_folder.is_none_or(|folder| path.parent() != Some(folder))
    };
    // A pin names its files by their digest, so it cannot point at the user's.
    let plugins = found.iter().filter(|plugin| !matches!(plugin.origin, Origin::Pinned(..)));
    let plugins = plugins.filter_map(|plugin| plugin.origin.path()).filter(is_the_projects);
    let agents = request.agent_folder().into_iter().flat_map(|folder| plugin::agent_files(&folder));
    let paths = (plugins.chain(request.config().path()).map(PathBuf::from))
        .chain(request.project_file(LOCK_NAME))
        .chain(request.project.plugin_dir().filter(|_| own_folder.is_none()))
        .chain(agents);
    let lines = paths.filter_map(|path| {
        let end = Trail::of(&path).ok()?.end;
        // From the project, so that the line is the same wherever the command is run.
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

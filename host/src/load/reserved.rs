//! Lists the reserved paths, which stay protected even inside a granted folder.

use std::path::{Path, PathBuf};

use super::discover::Found;
use crate::{
    config::LOCK_NAME,
    grant::{
        Extent::{Entry, Family, Markdown, Tree},
        Intent::{Read, Remove, Write},
        Reserved,
    },
    plugin,
    project::{Database, Project, ResolvedPath, ServerProgram},
    sandbox::CACHE_FOLDER,
};

/// The paths that decide a plugin's rights or hold Toolcrib's data, and the symlinks to them.
pub fn reserved(project: &Project, plugins: &[Found]) -> Vec<Reserved> {
    let (config, dirs) = (&project.config, project.dirs.as_ref());
    let tables = config.plugin.values();
    let grants = tables.flat_map(|table| table.allow.read.iter().chain(&table.allow.write));
    let granted: Vec<_> = grants
        .filter_map(|text| ResolvedPath::of(&project.anchor(Path::new(text)).ok()?.path()).ok())
        .collect();
    if granted.is_empty() {
        return Vec::new();
    }

    let beside_config = |name| config.path().map(|_| config.resolve(name));
    let threads = match project.database() {
        Ok(Database::Sqlite(file)) => Some(file),
        _ => None,
    };
    let processes = cfg!(target_os = "linux").then(|| PathBuf::from("/proc"));
    let keys = config.path().filter(|_| config.may_hold_secrets());
    let fixed = [
        (
            "Toolcrib's tokens, database and trust marks",
            dirs.map(|dirs| dirs.data.clone()),
            Tree,
            Read,
        ),
        ("the users' threads", threads, Family, Read),
        ("the users' tokens", project.tokens_path().ok(), Family, Read),
        ("the environment of processes, with their secrets", processes, Tree, Read),
        ("the config, which may hold keys", keys.map(Into::into), Tree, Read),
        ("the config", config.path().map(Into::into), Tree, Write),
        ("the plugins", project.plugin_dir(), Tree, Write),
        ("the plugins", beside_config("plugins"), Tree, Write),
        ("the lockfile", beside_config(LOCK_NAME), Tree, Write),
        ("the agents", beside_config("agents"), Markdown, Write),
        (
            "the compiled code",
            project.cache.as_ref().map(|cache| cache.join(CACHE_FOLDER)),
            Tree,
            Write,
        ),
        ("the compiled code", dirs.map(|dirs| dirs.cache.clone()), Tree, Write),
        ("the audit log", dirs.map(|dirs| dirs.state.clone()), Tree, Write),
        ("the audit log", project.audit_path().and_then(Result::ok), Family, Write),
        ("your own config and plugins", dirs.map(|dirs| dirs.config.clone()), Tree, Write),
        ("this program", std::env::current_exe().ok(), Tree, Write),
    ];
    let plugins = plugins.iter().filter_map(|plugin| plugin.origin.path());
    let agents =
        beside_config("agents").into_iter().flat_map(|folder| plugin::agent_files(&folder));
    let programs = config
        .mcp
        .values()
        .flat_map(|server| ServerProgram::all(project, &config.resolve("."), &server.declaration));
    let code = (plugins.map(|path| ("a plugin", path.to_owned())))
        .chain(agents.filter(|file| file.is_symlink()).map(|path| ("the agents", path)))
        .chain(programs.map(|program| ("a server's program", program.path)));
    let places = fixed.into_iter().chain(code.map(|(what, path)| (what, Some(path), Tree, Write)));

    let mut all = Vec::<Reserved>::new();
    // Skip paths that are already covered. Otherwise adding a plugin to a reserved folder would
    // change the other plugins' grants, and a reload would drop their instances.
    let mut add = |item: Reserved| {
        if !all.iter().any(|earlier| earlier.includes(&item)) {
            all.push(item);
        }
    };
    for (what, path, extent, refuses) in places {
        let Some(resolved) = path.and_then(|path| ResolvedPath::of(&path).ok()) else { continue };
        add(Reserved::new(what, &resolved.end, extent, refuses));
        resolved.redirects.iter().for_each(|turn| add(Reserved::new(what, turn, Entry, Remove)));
    }
    // A granted folder must not be moved: its open handle would keep working, while the access
    // checks still used the old path.
    for resolved in &granted {
        for path in resolved.redirects.iter().chain(resolved.end.is_dir().then_some(&resolved.end))
        {
            add(Reserved::new("the way to a granted folder", path, Entry, Remove));
        }
    }
    all
}

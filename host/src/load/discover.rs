//! Finds the plugins to load, without reading them.

use std::{
    cell::LazyCell,
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    Cause, Given, LoadRequest, Problem, Selection,
    installed::{self, Installed},
};
use crate::{
    config::{LOCK_NAME, Listed, Lock, Pin},
    files::{WatchedFiles, has_extension, is_hidden},
    plugin::{Part, Switches},
    project::{PluginFolder, PluginStore, Project},
    sandbox::ComponentSource,
    tool::{Suggestion, Tool},
};

#[derive(Default)]
pub struct Discovery {
    pub found: Vec<Found>,
    /// The names of the plugins in the plugin folder and the lockfile, listed or not.
    pub available: Vec<String>,
}

/// A plugin, before anything in it has been read.
pub struct Found {
    /// The name that the user gave it, by its file, its folder or its entry in `plugins`. Grants go
    /// by this name, never by the manifest's.
    pub given: String,
    pub origin: Origin,
    pub switches: Switches,
    /// Whether the user named it explicitly, rather than it being in the plugin folder or lockfile.
    pub is_listed: bool,
}

#[derive(Clone)]
pub enum Origin {
    Component(ComponentSource),
    /// A folder, and the folder of the marketplace that it was installed from.
    Folder(PathBuf, Option<PathBuf>),
    /// A folder in the store of fetched plugins, and its pin.
    Pinned(PathBuf, PluginStore, Pin),
    Native(Vec<Tool>),
}

impl Origin {
    /// A digest of a pin's content and of its source.
    pub fn pin(&self) -> Option<blake3::Hash> {
        let Self::Pinned(.., Pin { source, content, .. }) = self else { return None };
        Some(blake3::keyed_hash(content.0.as_bytes(), source.as_bytes()))
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Component(source) => source.path(),
            Self::Folder(path, _) | Self::Pinned(path, ..) => Some(path),
            Self::Native(_) => None,
        }
    }
}

impl Found {
    fn new(given: &str, origin: Origin, is_listed: bool) -> Self {
        Self { given: given.to_owned(), origin, switches: Switches::default(), is_listed }
    }

    fn at(path: PathBuf, is_listed: bool) -> Self {
        let (name, origin) = if path.is_dir() {
            // A path such as `.` has no name of its own.
            let name = path
                .file_name()
                .map(Into::into)
                .or_else(|| Some(path.canonicalize().ok()?.file_name()?.to_owned()));
            (name, Origin::Folder(path, None))
        } else {
            (path.file_stem().map(Into::into), Origin::Component(ComponentSource::File(path)))
        };
        Self::new(
            &name.and_then(|name| name.into_string().ok()).unwrap_or_default(),
            origin,
            is_listed,
        )
    }

    fn given(given: &Given) -> Self {
        match given {
            Given::Path(path) => Self::at(path.clone(), true),
            Given::Component(name, bytes) => {
                Self::new(name, Origin::Component(ComponentSource::Bytes(bytes.clone())), true)
            }
            Given::Tools(name, tools) => Self::new(name, Origin::Native(tools.clone()), true),
        }
    }

    fn real_path(&self) -> Option<PathBuf> {
        self.origin.path()?.canonicalize().ok()
    }
}

/// `None` if the lockfile cannot be read.
pub fn read_lock(
    request: &LoadRequest,
    inputs: &WatchedFiles,
    problems: &mut Vec<Problem>,
) -> Option<Lock> {
    let (None, Some(path)) = (&request.lock, request.project_file(LOCK_NAME)) else {
        return Some(request.lock.clone().unwrap_or_default());
    };
    inputs.watch(&path);
    Lock::read(&path).map_err(|error| problems.push(Problem::from(error).at(Some(path)))).ok()
}

pub fn discover(
    request: &LoadRequest,
    lock: Option<&Lock>,
    inputs: &WatchedFiles,
    problems: &mut Vec<Problem>,
) -> Discovery {
    let (project, config) = (&request.project, request.config());
    let mut discovery = Discovery::default();
    if request.selection != Selection::Given {
        // Warn about a missing or empty plugin folder only if there is no other source of plugins.
        let warn_if_empty = config.plugins.is_none()
            && lock.is_some_and(|lock| lock.plugin.is_empty())
            && config.mcp.is_empty();
        let mut available = in_folder(project, warn_if_empty, inputs, problems);
        available.extend(pinned(project, lock, problems));
        discovery.available = available.iter().map(|plugin| plugin.given.clone()).collect();
        discovery.found = match &config.plugins {
            Some(list) => listed(project, list, &available, inputs, problems),
            None => available,
        };
    }
    discovery.found.extend(request.given.iter().map(Found::given));
    discovery
}

/// Like [`discover`], but reads the lockfile itself and discards any problems.
pub fn discover_quietly(request: &LoadRequest) -> Discovery {
    let (inputs, problems) = (&WatchedFiles::default(), &mut Vec::new());
    discover(request, read_lock(request, inputs, problems).as_ref(), inputs, problems)
}

fn pinned(project: &Project, lock: Option<&Lock>, problems: &mut Vec<Problem>) -> Vec<Found> {
    let find = |(given, pin): (&String, &Pin)| {
        let store = project.dirs().map(PluginStore::of);
        let report =
            |error: io::Error| problems.push(Problem::error(Cause::Pin(error.into())).of(given));
        let store = store.map_err(report).ok()?;
        Some(Found::new(
            given,
            Origin::Pinned(store.folder(pin.content), store, pin.clone()),
            false,
        ))
    };
    lock.into_iter().flat_map(|lock| &lock.plugin).filter_map(find).collect()
}

fn in_folder(
    project: &Project,
    warn_if_empty: bool,
    inputs: &WatchedFiles,
    problems: &mut Vec<Problem>,
) -> Vec<Found> {
    let Some(folder) = project.plugin_dir() else { return Vec::new() };
    inputs.watch(&folder);
    let entries =
        fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Ok(paths) => paths,
        Err(error) => {
            let problem = match (error.kind(), &project.plugin_folder) {
                (io::ErrorKind::NotFound, Some(PluginFolder::Default)) => {
                    warn_if_empty.then(|| Problem::warning(Cause::NoFolder))
                }
                (io::ErrorKind::NotFound, _) => Some(Problem::error(Cause::NoFolder)),
                _ => Some(Problem::error(Cause::UnreadableFolder(error))),
            };
            problems.extend(problem.map(|problem| problem.at(Some(folder))));
            return Vec::new();
        }
    };
    paths.retain(|path| !is_hidden(path) && !has_extension(path, "md"));
    paths.sort();
    let (plugins, strays): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| has_extension(path, "wasm") || !path.is_file());
    if project.config.plugins.is_none() {
        problems
            .extend(strays.into_iter().map(|path| Problem::warning(Cause::Stray).at(Some(path))));
    }
    if plugins.is_empty() && warn_if_empty {
        problems.push(Problem::warning(Cause::EmptyFolder).at(Some(folder)));
    }
    plugins.into_iter().map(|path| Found::at(path, false)).collect()
}

/// The plugins that the config's list names.
fn listed(
    project: &Project,
    list: &[Listed],
    available: &[Found],
    inputs: &WatchedFiles,
    problems: &mut Vec<Problem>,
) -> Vec<Found> {
    let home = project.dirs.as_ref().map(|dirs| &dirs.home);
    let installed =
        LazyCell::new(|| home.map(|home| installed::all(home, inputs)).unwrap_or_default());
    let mut found = Vec::<(Option<PathBuf>, Found)>::new();
    for (position, entry) in list.iter().enumerate() {
        let plugin = if entry.is_path() {
            by_path(project, &entry.name, inputs)
        } else {
            by_name(project, &entry.name, available, &installed)
        };
        let added = plugin.and_then(|plugin| {
            let real = plugin.real_path();
            let has_same_switches = |first: &Found| {
                Part::ALL.iter().all(|&part| first.switches.get(part) == entry.switches.get(part))
            };
            match found.iter().find(|(other, first)| *other == real && first.given == plugin.given)
            {
                Some((_, first)) if has_same_switches(first) => {}
                Some(_) => return Err(Cause::ListedTwice(entry.name.clone())),
                None => found.push((real, Found { switches: entry.switches.clone(), ..plugin })),
            }
            Ok(())
        });
        problems.extend(added.err().map(|cause| {
            Problem::error(cause).in_config(&project.config, &["plugins", &position.to_string()])
        }));
    }
    found.into_iter().map(|(_, plugin)| plugin).collect()
}

fn by_path(project: &Project, entry: &str, inputs: &WatchedFiles) -> Result<Found, Cause> {
    let (text, unusable) =
        (entry.replace('\\', "/"), |error| Cause::BadPath(entry.to_owned(), error));
    let path: PathBuf =
        project.anchor(Path::new(&text)).map_err(unusable)?.path().components().collect();
    inputs.watch(&path);
    fs::metadata(&path).map(|_| Found::at(path, true)).map_err(unusable)
}

fn by_name(
    project: &Project,
    entry: &str,
    available: &[Found],
    installed: &[Installed],
) -> Result<Found, Cause> {
    let home = project.dirs.as_ref().map(|dirs| &dirs.home);
    let (name, marketplace) = entry
        .split_once('@')
        .map_or((entry, None), |(name, marketplace)| (name, Some(marketplace)));
    let here = available.iter().filter(|plugin| plugin.given == entry);
    let elsewhere = installed.iter().filter(|plugin| {
        plugin.name == name && marketplace.is_none_or(|wanted| wanted == plugin.marketplace)
    });
    let elsewhere = elsewhere.map(|plugin| {
        let marketplace = home.map(|home| installed::marketplace(home, &plugin.marketplace));
        Origin::Folder(plugin.folder.clone(), marketplace)
    });
    let mut matches: Vec<_> = here.map(|plugin| plugin.origin.clone()).chain(elsewhere).collect();
    matches.dedup_by(|a, b| a.path() == b.path());
    if matches.len() > 1 {
        let paths = matches.iter().filter_map(Origin::path).map(Into::into);
        return Err(Cause::Ambiguous(entry.to_owned(), paths.collect()));
    }
    matches.pop().map(|origin| Found::new(name, origin, true)).ok_or_else(|| {
        let elsewhere = home.into_iter().flat_map(|home| installed::places(home));
        let names = available.iter().map(|plugin| &*plugin.given);
        Cause::NotFound {
            name: entry.to_owned(),
            places: project.plugin_dir().into_iter().chain(elsewhere).collect(),
            suggestion: Suggestion::new(
                entry,
                names.chain(installed.iter().map(|plugin| &*plugin.name)),
            ),
        }
    })
}

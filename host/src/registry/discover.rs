//! Finds the plugins that the user means, without reading them.

use std::{
    cell::LazyCell,
    fs, io,
    path::{Path, PathBuf},
};

use super::{Builder, Cause, Problem, builder::Folder, installed};
use crate::{
    config::{LOCK_NAME, Listed, Lock, Pin, Shelf},
    files::{Inputs, has_extension, is_hidden},
    plugin::{Part, Switches},
    sandbox::Source,
    tool::Suggestion,
};

/// A plugin, before anything in it has been read.
pub struct Found {
    /// The name that the user gave it, by its file, its folder or its entry. Only this one gets grants.
    pub given: String,
    pub place: Place,
    pub switches: Switches,
    /// Whether the user asked for it, as against its merely lying in the plugin folder.
    pub is_listed: bool,
}

#[derive(Clone)]
pub enum Place {
    Component(Source),
    /// A folder, and that of the marketplace which it was installed from.
    Folder(PathBuf, Option<PathBuf>),
    /// A folder on a shelf, and its pin.
    Pinned(PathBuf, Shelf, Pin),
}

impl Place {
    /// A digest of what a pin holds, and of where an update would get more.
    pub fn pin(&self) -> Option<blake3::Hash> {
        let Self::Pinned(.., Pin { source, content, .. }) = self else { return None };
        Some(blake3::keyed_hash(content.0.as_bytes(), source.as_bytes()))
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Component(source) => source.path(),
            Self::Folder(path, _) | Self::Pinned(path, ..) => Some(path),
        }
    }
}

impl Found {
    fn at(path: PathBuf, is_listed: bool) -> Self {
        let (name, place) = if path.is_dir() {
            // A path such as `.` has no name of its own.
            let name = path
                .file_name()
                .map(Into::into)
                .or_else(|| Some(path.canonicalize().ok()?.file_name()?.to_owned()));
            (name, Place::Folder(path, None))
        } else {
            (path.file_stem().map(Into::into), Place::Component(Source::File(path)))
        };
        let given = name.and_then(|name| name.into_string().ok()).unwrap_or_default();
        Self { given, place, switches: Switches::default(), is_listed }
    }

    fn real_path(&self) -> Option<PathBuf> {
        self.place.path()?.canonicalize().ok()
    }
}

/// The plugins to load, and the names of those that lie in the plugin folder and are not listed.
pub fn discover(
    builder: &Builder,
    inputs: &Inputs,
    problems: &mut Vec<Problem>,
) -> (Vec<Found>, Vec<String>) {
    let list = builder.config.plugins.as_ref().filter(|_| !builder.is_for_paths_alone);
    let pinned = pinned(builder, inputs).map_err(|problem| problems.push(*problem));
    // Someone with a list, a pin or a server of their own has started, and needs no word on how to.
    let has_no_pins = pinned.as_ref().is_ok_and(Vec::is_empty);
    let is_expected = list.is_none() && has_no_pins && builder.config.mcp.is_empty();
    let mut lying = in_folder(builder, list.is_some(), is_expected, inputs, problems);
    lying.extend(pinned.unwrap_or_default());
    let (mut found, unlisted) = match list {
        None => (lying, Vec::new()),
        Some(list) => (
            listed(builder, list, &lying, inputs, problems),
            lying.into_iter().map(|plugin| plugin.given).collect(),
        ),
    };
    found.extend(builder.paths.iter().map(|path| Found::at(path.clone(), true)));
    found.extend(builder.components.iter().map(|(name, bytes)| Found {
        given: name.clone(),
        place: Place::Component(Source::Bytes(bytes.clone())),
        switches: Switches::default(),
        is_listed: true,
    }));
    (found, unlisted)
}

fn pinned(builder: &Builder, inputs: &Inputs) -> Result<Vec<Found>, Box<Problem>> {
    let lock = match (&builder.lock, builder.in_project(LOCK_NAME)) {
        (Some(lock), _) => lock.clone(),
        (None, Some(path)) => {
            inputs.note(&path);
            Lock::read(&path).map_err(|error| {
                let line = error.location().1;
                Problem { line, ..Problem::error(error).at(Some(path)) }
            })?
        }
        (None, None) => Lock::default(),
    };
    let find = |(given, pin): (String, Pin)| {
        let shelf = builder.dirs().map(Shelf::of);
        let shelf = shelf.map_err(|error| Problem::error(Cause::Pin(error.into())).of(&given))?;
        let place = Place::Pinned(shelf.folder(pin.content), shelf, pin);
        Ok(Found { given, place, switches: Switches::default(), is_listed: false })
    };
    lock.plugin.into_iter().map(find).collect()
}

fn in_folder(
    builder: &Builder,
    has_list: bool,
    is_expected: bool,
    inputs: &Inputs,
    problems: &mut Vec<Problem>,
) -> Vec<Found> {
    let Some(folder) = builder.plugin_folder() else { return Vec::new() };
    inputs.note(&folder);
    let entries =
        fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Ok(paths) => paths,
        Err(error) => {
            let problem = match (error.kind(), &builder.folder) {
                (io::ErrorKind::NotFound, Some(Folder::Default)) => {
                    is_expected.then(|| Problem::warning(Cause::NoFolder))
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
    if !has_list {
        problems
            .extend(strays.into_iter().map(|path| Problem::warning(Cause::Stray).at(Some(path))));
    }
    if plugins.is_empty() && is_expected {
        problems.push(Problem::warning(Cause::EmptyFolder).at(Some(folder)));
    }
    plugins.into_iter().map(|path| Found::at(path, false)).collect()
}

fn listed(
    builder: &Builder,
    list: &[Listed],
    lying: &[Found],
    inputs: &Inputs,
    problems: &mut Vec<Problem>,
) -> Vec<Found> {
    let home = builder.dirs.as_ref().map(|dirs| &dirs.home);
    let installed =
        LazyCell::new(|| home.map(|home| installed::all(home, inputs)).unwrap_or_default());

    let by_name = |entry: &str| {
        let (name, marketplace) = entry
            .split_once('@')
            .map_or((entry, None), |(name, marketplace)| (name, Some(marketplace)));
        let named = |place| Found {
            given: name.to_owned(),
            place,
            switches: Switches::default(),
            is_listed: true,
        };
        let here = lying
            .iter()
            .filter(|plugin| plugin.given == entry)
            .map(|plugin| named(plugin.place.clone()));
        let elsewhere = installed.iter().filter(|plugin| {
            plugin.name == name && marketplace.is_none_or(|wanted| wanted == plugin.marketplace)
        });
        let elsewhere = elsewhere.map(|plugin| {
            named(Place::Folder(
                plugin.folder.clone(),
                home.map(|home| installed::marketplace(home, &plugin.marketplace)),
            ))
        });
        let mut matches: Vec<_> = here.chain(elsewhere).collect();
        matches.dedup_by(|a, b| a.place.path() == b.place.path());
        match matches.len() {
            1 => Ok(matches.remove(0)),
            0 => Err(Cause::NotFound {
                name: entry.to_owned(),
                places: builder
                    .plugin_folder()
                    .into_iter()
                    .chain(home.into_iter().flat_map(|home| installed::places(home)))
                    .collect(),
                suggestion: Suggestion::new(
                    entry,
                    lying
                        .iter()
                        .map(|plugin| &*plugin.given)
                        .chain(installed.iter().map(|plugin| &*plugin.name)),
                ),
            }),
            _ => Err(Cause::Ambiguous(
                entry.to_owned(),
                matches.iter().filter_map(|plugin| Some(plugin.place.path()?.to_owned())).collect(),
            )),
        }
    };
    let by_path = |entry: &str| {
        let unusable = |error| Cause::BadPath(entry.to_owned(), error);
        let path: PathBuf = builder
            .anchor(Path::new(&entry.replace('\\', "/")))
            .map_err(unusable)?
            .path()
            .components()
            .collect();
        inputs.note(&path);
        fs::metadata(&path).map(|_| Found::at(path, true)).map_err(unusable)
    };

    let mut found = Vec::<(Option<PathBuf>, Found)>::new();
    for (position, entry) in list.iter().enumerate() {
        let plugin = if entry.is_path() { by_path(&entry.name) } else { by_name(&entry.name) };
        let added = plugin.and_then(|plugin| {
            let (real, plugin) =
                (plugin.real_path(), Found { switches: entry.switches.clone(), ..plugin });
            match found.iter().find(|(other, first)| *other == real && first.given == plugin.given)
            {
                Some((_, first))
                    if Part::ALL
                        .iter()
                        .all(|&part| first.switches.get(part) == plugin.switches.get(part)) => {}
                Some(_) => return Err(Cause::ListedTwice(entry.name.clone())),
                None => found.push((real, plugin)),
            }
            Ok(())
        });
        problems.extend(added.err().map(|cause| {
            Problem::error(cause).in_config(&builder.config, &["plugins", &position.to_string()])
        }));
    }
    found.into_iter().map(|(_, plugin)| plugin).collect()
}

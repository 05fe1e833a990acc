//! Finds plugins, without reading them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs, io,
    path::{Path, PathBuf},
};

use super::{Builder, Cause, Problem, builder::Folder};
use crate::sandbox::Source;

/// Every plugin that the builder leads to, by name.
pub fn discover(builder: &Builder, problems: &mut Vec<Problem>) -> BTreeMap<String, Source> {
    let mut paths = builder.paths.clone();
    match &builder.folder {
        Some(Folder::Named(folder)) => paths.extend(list(folder, Problem::error, problems)),
        Some(Folder::Default) => {
            paths.extend(list(&builder.config.plugin_dir(), Problem::warning, problems))
        }
        None => {}
    }
    let files = paths.into_iter().map(|path| {
        (
            path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default().to_owned(),
            Source::File(path),
        )
    });
    let given =
        builder.components.iter().map(|(name, bytes)| (name.clone(), Source::Bytes(bytes.clone())));

    let mut found = BTreeMap::new();
    for (name, source) in files.chain(given) {
        let cause = match found.entry(name.clone()) {
            _ if name.is_empty() || name.contains(char::is_control) => Cause::BadName,
            Entry::Occupied(first) => Cause::NameTaken(match first.get() {
                Source::File(path) => path.display().to_string(),
                Source::Bytes(_) => "another that the program gave".to_owned(),
            }),
            Entry::Vacant(place) => {
                place.insert(source);
                continue;
            }
        };
        problems.push(Problem::error(cause).of(&name).at(source.path()));
    }
    found
}

fn list(
    folder: &Path,
    if_missing: fn(Cause) -> Problem,
    problems: &mut Vec<Problem>,
) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match entries {
        Ok(paths) => paths,
        Err(error) => {
            let problem = match error.kind() {
                io::ErrorKind::NotFound => if_missing(Cause::NoFolder),
                _ => Problem::error(Cause::UnreadableFolder(error)),
            };
            problems.push(problem.at(Some(folder)));
            return Vec::new();
        }
    };
    paths.retain(|path| !is_hidden(path) && !has_extension(path, "md"));
    paths.sort();
    let (plugins, strays): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| has_extension(path, "wasm"));
    problems.extend(strays.into_iter().map(|path| Problem::warning(Cause::Stray).at(Some(path))));
    if plugins.is_empty() {
        problems.push(Problem::warning(Cause::EmptyFolder).at(Some(folder)));
    }
    plugins
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

//! Finds the plugins that Claude Code and Copilot have installed under the home folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{files::WatchedFiles, plugin::Reader};

const CLAUDE: &str = ".claude/plugins";
const COPILOT: &str = ".copilot/installed-plugins";

pub struct Installed {
    pub name: String,
    pub marketplace: String,
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct InstalledPluginsFile {
    plugins: BTreeMap<String, Installs>,
}

/// Version 1 of `installed_plugins.json` has one install per plugin; version 2 has a list.
#[derive(Deserialize)]
#[serde(untagged)]
enum Installs {
    Many(Vec<Install>),
    One(Install),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Install {
    install_path: PathBuf,
}

pub fn places(home: &Path) -> [PathBuf; 2] {
    [CLAUDE, COPILOT].map(|place| home.join(place))
}

/// Where Claude Code keeps its copy of a marketplace.
pub fn marketplace(home: &Path, name: &str) -> PathBuf {
    home.join(CLAUDE).join("marketplaces").join(name)
}

pub fn all(home: &Path, inputs: &WatchedFiles) -> Vec<Installed> {
    let mut found =
        from_installed_plugins_file(home, inputs).unwrap_or_else(|| from_cache(home, inputs));
    for (marketplace, folder) in folders(&home.join(COPILOT), inputs) {
        for (name, folder) in folders(&folder, inputs) {
            // A plugin installed without a marketplace is in a folder named after its source, so
            // take the name from its manifest.
            let own_name = || Reader::open(&folder, inputs).ok()?.manifest()?.name;
            let name = (marketplace == "_direct").then(own_name).flatten().unwrap_or(name);
            found.push(Installed { name, marketplace: marketplace.clone(), folder });
        }
    }
    found
}

/// Reads `installed_plugins.json`. It is preferred to scanning the cache, which keeps old versions.
fn from_installed_plugins_file(home: &Path, inputs: &WatchedFiles) -> Option<Vec<Installed>> {
    let file = home.join(CLAUDE).join("installed_plugins.json");
    inputs.watch(&file);
    let listing: InstalledPluginsFile = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    let mut found = Vec::new();
    for (id, installs) in listing.plugins {
        let (name, marketplace) = id.split_once('@').unwrap_or((&id, ""));
        let installs = match installs {
            Installs::Many(installs) => installs,
            Installs::One(install) => vec![install],
        };
        found.extend(installs.into_iter().map(|install| Installed {
            name: name.to_owned(),
            marketplace: marketplace.to_owned(),
            folder: install.install_path,
        }));
    }
    Some(found)
}

fn from_cache(home: &Path, inputs: &WatchedFiles) -> Vec<Installed> {
    let mut found = Vec::new();
    for (marketplace, folder) in folders(&home.join(CLAUDE).join("cache"), inputs) {
        for (name, folder) in folders(&folder, inputs) {
            let versions = folders(&folder, inputs).into_iter();
            found.extend(versions.map(|(_, folder)| Installed {
                name: name.clone(),
                marketplace: marketplace.clone(),
                folder,
            }));
        }
    }
    found
}

fn folders(parent: &Path, inputs: &WatchedFiles) -> BTreeMap<String, PathBuf> {
    inputs.watch(parent);
    let entries =
        fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect()
}

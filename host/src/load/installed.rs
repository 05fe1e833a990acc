//! What Claude Code and Copilot have installed under the home folder.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::{files::Inputs, plugin::Reader};

const CLAUDE: &str = ".claude/plugins";
const COPILOT: &str = ".copilot/installed-plugins";

pub struct Installed {
    pub name: String,
    pub marketplace: String,
    pub folder: PathBuf,
}

#[derive(Deserialize)]
struct Register {
    plugins: BTreeMap<String, Installs>,
}

/// The register's first version has one install for each plugin, and its second a list.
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

pub fn all(home: &Path, inputs: &Inputs) -> Vec<Installed> {
    let mut found = registered(home, inputs).unwrap_or_else(|| cached(home, inputs));
    for (marketplace, folder) in folders(&home.join(COPILOT), inputs) {
        for (name, folder) in folders(&folder, inputs) {
            // A plugin that came from no marketplace lies in a folder named after its source.
            let own_name = || Reader::open(&folder, inputs).ok()?.manifest()?.name;
            let name = (marketplace == "_direct").then(own_name).flatten().unwrap_or(name);
            found.push(Installed { name, marketplace: marketplace.clone(), folder });
        }
    }
    found
}

/// Claude Code's cache keeps old versions, so its register decides wherever there is one.
fn registered(home: &Path, inputs: &Inputs) -> Option<Vec<Installed>> {
    let file = home.join(CLAUDE).join("installed_plugins.json");
    inputs.note(&file);
    let register: Register = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    let mut found = Vec::new();
    for (id, installs) in register.plugins {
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

fn cached(home: &Path, inputs: &Inputs) -> Vec<Installed> {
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

fn folders(parent: &Path, inputs: &Inputs) -> BTreeMap<String, PathBuf> {
    inputs.note(parent);
    let entries =
        fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect()
}

//! Digests of the code that a config gives rights to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use blake3::{Hash, Hasher};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::Mark;
use crate::{
    config::{Content, PluginConfig},
    files::Inputs,
    grant::{Withheld, quoted},
    plugin::Transport,
    registry::{
        Builder,
        discover::Place,
        plan::Plan,
        servers,
        unit::{self, Table, Unit},
    },
    sandbox::{Sandbox, Source},
};

/// The digest of each part of a plugin's code, by the words that name that part to the user.
#[derive(Default, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    /// `None` for a unit that is given nothing. A `sandbox` may know a component's digest already.
    pub fn of(
        builder: &Builder,
        unit: &Unit,
        sandbox: Option<&Sandbox>,
        inputs: &Inputs,
    ) -> Option<Self> {
        let mut code = Self::default();
        let servers = &unit.contents.servers;
        if let Table::Server(_) = unit.table {
            let programs =
                servers.iter().flat_map(|own| servers::own_programs(builder, &own.declaration));
            for file in programs.inspect(|file| inputs.note(file)) {
                code.add(file_name(&file), hash_file(&file).ok());
            }
            return (!code.0.is_empty()).then_some(code);
        }
        if !unit.options.has_grants() {
            return None;
        } else if let Some(content) = unit.pinned {
            return Some(Self::of_pin(content));
        }
        for source in &unit.sources {
            code.add(
                component_name(source),
                sandbox.map_or_else(|| source.digest(), |it| it.digest(source)).ok(),
            );
        }
        for server in servers {
            code.add(
                format!("the declaration of its server {}", quoted(&server.name)),
                Some(server.declaration.digest()),
            );
        }
        if servers
            .iter()
            .any(|server| matches!(server.declaration.transport(), Ok(Transport::Stdio(_))))
        {
            code.add_folder(&unit.folder, builder.project_folder().ok().as_deref(), inputs);
        }
        Some(code)
    }

    fn of_pin(content: Content) -> Self {
        Self([("its pin in the lockfile".to_owned(), content.into())].into())
    }

    /// Whether a component that has been loaded is the one that was checked.
    pub fn allows(&self, source: &Source, loaded: Hash) -> bool {
        self.0.get(&component_name(source)).is_none_or(|digest| *digest == loaded.to_string())
    }

    /// What cannot be read cannot run either, so that state can be trusted like any other.
    fn add(&mut self, part: String, digest: Option<Hash>) {
        self.0.insert(part, digest.map(|digest| digest.to_string()).unwrap_or_default());
    }

    /// A program can load any file of its plugin. Each entry at the top gets a digest of its own,
    /// so that the user can be told which one changed.
    fn add_folder(&mut self, folder: &Path, project: Option<&Path>, inputs: &Inputs) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let entries: BTreeSet<_> = entries.map(|entry| entry.path()).collect();
        let mut names = Hasher::new();
        for entry in entries {
            if let Some(digest) = hash_tree(&entry, folder, project, inputs) {
                names.update(file_name(&entry).as_bytes());
                self.add(format!("{} in its folder", file_name(&entry)), Some(digest));
            }
        }
        self.add("the list of its files".to_owned(), Some(names.finalize()));
    }
}

impl Mark {
    /// Which part of this code is not as it was trusted, if any. A part that has gone does no harm.
    pub fn change_in(&self, table: &str, now: &Fingerprint) -> Option<Withheld> {
        let trusted = |part| self.code.get(table)?.0.get(part);
        let changed = now.0.iter().find(|(part, digest)| trusted(*part) != Some(digest));
        changed.map(|(part, _)| Withheld::CodeChanged(part.clone()))
    }
}

impl Builder {
    /// The code of the plugins and servers of these names, by the headings of their tables.
    pub(super) fn fingerprints(&self, names: &BTreeSet<String>) -> BTreeMap<String, Fingerprint> {
        let (builder, inputs) = (self.only(names), Inputs::default());
        let found = builder.found();
        // A pin can be trusted before it has been fetched.
        let has_grants = |name| self.config.plugin.get(name).is_some_and(PluginConfig::has_grants);
        let pinned = found.iter().filter_map(|plugin| match plugin.place {
            Place::Pinned(.., content)
                if names.contains(&plugin.given) && has_grants(&plugin.given) =>
            {
                Some((Table::Plugin(plugin.given.clone()), Fingerprint::of_pin(content)))
            }
            _ => None,
        });
        let pinned: Vec<_> = pinned.collect();
        let units = unit::read(&builder, found, &[], &inputs, &mut Plan::new(&builder)).into_iter();
        let read = units.filter(|unit| names.contains(unit.table.keys()[1])).filter_map(|unit| {
            Fingerprint::of(&builder, &unit, None, &inputs).map(|code| (unit.table, code))
        });
        read.chain(pinned).map(|(table, code)| (table.heading().to_string(), code)).collect()
    }
}

fn component_name(source: &Source) -> String {
    source.path().map_or("its component".to_owned(), file_name)
}

fn file_name(path: &Path) -> String {
    quoted(path.file_name().unwrap_or_default().display())
}

fn hash_file(path: &Path) -> io::Result<Hash> {
    Ok(Hasher::new().update_reader(File::open(path)?)?.finalize())
}

/// The digest of the files at and under `top`, if there are any. It follows links to elsewhere in
/// the project, which a pull can change as easily.
fn hash_tree(top: &Path, plugin: &Path, project: Option<&Path>, inputs: &Inputs) -> Option<Hash> {
    let (mut hasher, mut pending, mut followed) =
        (Hasher::new(), vec![top.to_owned()], BTreeSet::<PathBuf>::new());
    while let Some(root) = pending.pop() {
        let entries = WalkDir::new(&root).follow_root_links(false).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            let (path, kind) = (entry.path(), entry.file_type());
            inputs.note(path);
            let content = if kind.is_symlink() {
                let is_elsewhere = |real: &PathBuf| {
                    project.is_some_and(|project| real.starts_with(project))
                        && !real.starts_with(plugin)
                };
                let target = dunce::canonicalize(path).ok().filter(is_elsewhere);
                pending.extend(target.filter(|target| followed.insert(target.clone())));
                format!("{:?}", fs::read_link(path).ok())
            } else if kind.is_file() && !is_data(path) && !is_python_cache(path) {
                format!("{:?}", hash_file(path).ok())
            } else {
                continue;
            };
            hasher.update(format!("{:?} {content}\n", path.strip_prefix(&root).ok()).as_bytes());
        }
    }
    (hasher.count() > 0).then(|| hasher.finalize())
}

/// Logs and databases, which a server may write beside its code and which no runtime executes.
fn is_data(file: &Path) -> bool {
    let kind = file.extension().and_then(|extension| extension.to_str()?.split('-').next());
    matches!(kind, Some("db" | "jsonl" | "log" | "pid" | "sqlite" | "sqlite3"))
}

/// Python writes these as a server runs, and uses one only while it matches its source's date. One
/// that is marked as hash-based (PEP 552) can run in place of any source, so that one counts.
fn is_python_cache(file: &Path) -> bool {
    let is_hash_based = || {
        let mut header = [0; 8];
        File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && matches!(header[4..], [1 | 3, 0, 0, 0])
    };
    file.parent().is_some_and(|folder| folder.ends_with("__pycache__"))
        && file.extension().is_some_and(|extension| extension == "pyc")
        && !is_hash_based()
}

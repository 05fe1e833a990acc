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
    config::PluginConfig,
    files::Inputs,
    grant::{Withheld, quoted},
    plugin::{DeclaredServer, Transport},
    registry::{
        Builder,
        plan::Plan,
        programs::{Program, programs},
        unit::{self, Table, Unit},
    },
    sandbox::{Sandbox, Source},
    upstream::StartCheck,
};

/// The code of one plugin or server. Each digest is kept under the words that name its part to the user.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The heading of its table in the config.
    pub(super) table: String,
    /// Where the plugin really is, since `--dir` can give one table several.
    place: Option<String>,
    /// A part that has gone does no harm.
    parts: BTreeMap<String, String>,
    /// The project's files that its servers' commands name. One that has gone may now be a folder.
    programs: Option<BTreeMap<String, String>>,
}

impl Fingerprint {
    /// `None` for a unit that is given nothing. A `sandbox` may know a component's digest already.
    pub fn of(
        builder: &Builder,
        unit: &Unit,
        sandbox: Option<&Sandbox>,
        inputs: &Inputs,
    ) -> Option<Self> {
        let servers = &unit.contents.servers;
        let is_a_program = |server: &DeclaredServer| {
            matches!(server.declaration.transport(), Ok(Transport::Stdio(_)))
        };
        let starts_programs = servers.iter().any(is_a_program);
        let mut code = match (&unit.table, unit.pin) {
            (Table::Server(_), _) => starts_programs.then(|| Self::new(&unit.table))?,
            _ if !unit.options.has_grants() => return None,
            (table, Some(pin)) => Self::of_pin(table, pin),
            (table, None) => {
                let mut code = Self::new(table);
                let real = unit.root.as_ref().and_then(|root| dunce::canonicalize(root).ok());
                code.place = real.map(|real| real.to_string_lossy().into_owned());
                for source in &unit.sources {
                    let digest = sandbox.map_or_else(|| source.digest(), |it| it.digest(source));
                    code.add(component_name(source), digest.ok());
                }
                for server in servers {
                    let part = format!("the declaration of its server {}", quoted(&server.name));
                    code.add(part, Some(server.declaration.digest()));
                }
                if starts_programs {
                    code.add_folder(&unit.folder, builder.project_folder().ok().as_deref(), inputs);
                }
                code
            }
        };
        let files =
            servers.iter().flat_map(|server| programs(builder, &unit.folder, &server.declaration));
        let digests = files.map(|Program { path, name }| {
            inputs.note(&path);
            (quoted(name), format!("{:?}", hash_file(&path).ok()))
        });
        code.programs = starts_programs.then(|| digests.collect());
        Some(code)
    }

    fn new(table: &Table) -> Self {
        Self { table: table.heading().to_string(), ..Self::default() }
    }

    fn of_pin(table: &Table, pin: Hash) -> Self {
        let mut code = Self::new(table);
        code.add("its pin in the lockfile".to_owned(), Some(pin));
        code
    }

    /// Whether a component that has been loaded is the one that was checked.
    pub fn allows(&self, source: &Source, loaded: Hash) -> bool {
        self.parts.get(&component_name(source)).is_none_or(|digest| *digest == loaded.to_string())
    }

    /// Checks this code again each time one of its servers is about to be started. A reload may
    /// have been refused since it changed, which leaves the old servers in charge.
    pub fn guard(&self, builder: &Builder, unit: &Unit) -> StartCheck {
        let (builder, trusted) = (builder.clone(), self.clone());
        let names = BTreeSet::from([unit.table.keys()[1].to_owned()]);
        let identity = blake3::hash(&serde_json::to_vec(self).unwrap_or_default());
        StartCheck::new(identity, move || {
            let now =
                builder.fingerprints(&names).into_iter().find(|now| now.is_of_the_same(&trusted));
            let change = now.map_or(Some(Withheld::CodeChanged("its plugin".to_owned())), |now| {
                now.change_since(&trusted)
            });
            change.map_or(Ok(()), |change| Err(change.to_string()))
        })
    }

    /// A line that says what this covers, unless that is nothing.
    pub(super) fn summary(&self) -> Option<String> {
        let programs = self.programs.iter().flatten().map(|(name, _)| name.as_str());
        let own = (!self.parts.is_empty()).then_some("the code that it has now");
        let covered: Vec<_> = own.into_iter().chain(programs).collect();
        (!covered.is_empty()).then(|| format!("{} {}", self.table, covered.join(", ")))
    }

    pub(super) fn is_of_the_same(&self, other: &Self) -> bool {
        (&self.table, &self.place) == (&other.table, &other.place)
    }

    fn change_since(&self, trusted: &Self) -> Option<Withheld> {
        fn first_new<'a>(
            all: &'a BTreeMap<String, String>,
            known: &BTreeMap<String, String>,
        ) -> Option<&'a String> {
            all.iter().find(|(part, digest)| known.get(*part) != Some(digest)).map(|(part, _)| part)
        }
        let none = BTreeMap::new();
        let before = trusted.programs.as_ref().unwrap_or(&none);
        let program = self
            .programs
            .as_ref()
            .and_then(|now| first_new(now, before).or(first_new(before, now)));
        first_new(&self.parts, &trusted.parts).or(program).cloned().map(Withheld::CodeChanged)
    }

    /// What cannot be read cannot run either, so that state can be trusted like any other.
    fn add(&mut self, part: String, digest: Option<Hash>) {
        self.parts.insert(part, digest.map(|digest| digest.to_string()).unwrap_or_default());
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
    /// Which part of this code is not as it was trusted, if any.
    pub fn change_in(&self, now: &Fingerprint) -> Option<Withheld> {
        let trusted = self.code.iter().find(|trusted| trusted.is_of_the_same(now));
        now.change_since(trusted.unwrap_or(&Fingerprint::default()))
    }
}

impl Builder {
    /// The code of the plugins and servers of these names.
    pub(super) fn fingerprints(&self, names: &BTreeSet<String>) -> Vec<Fingerprint> {
        let (builder, inputs) = (self.only(names), Inputs::default());
        let found = builder.found();
        let has_grants = |name| self.config.plugin.get(name).is_some_and(PluginConfig::has_grants);
        let wanted = found
            .iter()
            .filter(|plugin| names.contains(&plugin.given) && has_grants(&plugin.given));
        let mut pins: Vec<_> = wanted
            .filter_map(|plugin| {
                Some(Fingerprint::of_pin(&Table::Plugin(plugin.given.clone()), plugin.place.pin()?))
            })
            .collect();
        let units = unit::read(&builder, found, &[], &inputs, &mut Plan::new(&builder)).into_iter();
        let mut all: Vec<_> = units
            .filter(|unit| names.contains(unit.table.keys()[1]))
            .filter_map(|unit| Fingerprint::of(&builder, &unit, None, &inputs))
            .collect();
        // A pin can be trusted before it has been fetched.
        pins.retain(|pin| !all.iter().any(|read| read.is_of_the_same(pin)));
        all.append(&mut pins);
        all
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

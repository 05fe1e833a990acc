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

use crate::{
    files::WatchedFiles,
    grant::{Withheld, quoted},
    plugin::DeclaredServer,
    project::{Project, ServerProgram},
    tool::ConfigTable,
};

/// Digests of the code of one plugin or server, keyed by each part's user-facing description.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub table: ConfigTable,
    /// The plugin's real path, since `--dir` can point one table at several plugins.
    location: Option<String>,
    /// A part that is removed needs no new trust.
    parts: BTreeMap<String, String>,
    /// Digests of the project files that its servers' commands name. Removing one does need new
    /// trust, since a folder of the same name could run in its place.
    programs: Option<BTreeMap<String, String>>,
}

impl Fingerprint {
    /// A fingerprint with no parts yet, of the plugin at `root`.
    pub fn new(table: ConfigTable, root: Option<&Path>) -> Self {
        let real = root.and_then(|root| dunce::canonicalize(root).ok());
        let location = real.map(|real| real.to_string_lossy().into_owned());
        Self { table, location, parts: BTreeMap::new(), programs: None }
    }

    pub fn of_pin(table: ConfigTable, pin: Hash) -> Self {
        let mut code = Self::new(table, None);
        code.add("its pin in the lockfile".to_owned(), Some(pin));
        code
    }

    /// `file` is `None` for a component that was given as bytes.
    pub fn add_component(&mut self, file: Option<&Path>, digest: Option<Hash>) {
        self.add(component_name(file), digest);
    }

    pub fn add_declaration(&mut self, server: &DeclaredServer) {
        let part = format!("the declaration of its server {}", quoted(&server.name));
        self.add(part, Some(server.declaration.digest()));
    }

    /// Adds the project's files that `servers` run when they start in `folder`.
    pub fn add_programs(
        &mut self,
        project: &Project,
        folder: &Path,
        servers: &[DeclaredServer],
        inputs: &WatchedFiles,
    ) {
        let files = servers
            .iter()
            .flat_map(|server| ServerProgram::all(project, folder, &server.declaration));
        let digests = files.map(|ServerProgram { path, name }| {
            inputs.watch(&path);
            (quoted(name), format!("{:?}", hash_file(&path).ok()))
        });
        self.programs = Some(digests.collect());
    }

    /// Whether a component that has been loaded is the one that was checked.
    pub fn has_component(&self, file: Option<&Path>, loaded: Hash) -> bool {
        self.parts.get(&component_name(file)).is_none_or(|digest| *digest == loaded.to_string())
    }

    /// One digest of the whole.
    pub fn digest(&self) -> Hash {
        blake3::hash(&serde_json::to_vec(self).unwrap_or_default())
    }

    /// A line that tells the user what this fingerprint covers. `None` if it is empty.
    pub fn summary(&self) -> Option<String> {
        let programs = self.programs.iter().flatten().map(|(name, _)| name.as_str());
        let own = (!self.parts.is_empty()).then_some("the code that it has now");
        let covered: Vec<_> = own.into_iter().chain(programs).collect();
        (!covered.is_empty()).then(|| format!("{} {}", self.table, covered.join(", ")))
    }

    pub fn is_of_same_plugin(&self, other: &Self) -> bool {
        (&self.table, &self.location) == (&other.table, &other.location)
    }

    /// The first part that differs from `trusted`. If nothing was trusted, every part does.
    pub fn change_since(&self, trusted: Option<&Self>) -> Option<Withheld> {
        fn first_new<'a>(
            all: &'a BTreeMap<String, String>,
            known: &BTreeMap<String, String>,
        ) -> Option<&'a String> {
            all.iter().find(|(part, digest)| known.get(*part) != Some(digest)).map(|(part, _)| part)
        }
        let none = BTreeMap::new();
        let before = trusted.and_then(|trusted| trusted.programs.as_ref()).unwrap_or(&none);
        let program = self
            .programs
            .as_ref()
            .and_then(|now| first_new(now, before).or(first_new(before, now)));
        let parts_before = trusted.map_or(&none, |trusted| &trusted.parts);
        first_new(&self.parts, parts_before).or(program).cloned().map(Withheld::CodeChanged)
    }

    /// A file that cannot be read cannot run either, so it gets an empty digest and can be trusted.
    fn add(&mut self, part: String, digest: Option<Hash>) {
        self.parts.insert(part, digest.map(|digest| digest.to_string()).unwrap_or_default());
    }

    /// Adds the whole folder, since a program can load any file of its plugin. Each top-level entry
    /// gets its own digest, so that the user can be told which one changed.
    pub fn add_folder(&mut self, folder: &Path, project: Option<&Path>, inputs: &WatchedFiles) {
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

fn component_name(file: Option<&Path>) -> String {
    file.map_or("its component".to_owned(), file_name)
}

fn file_name(path: &Path) -> String {
    quoted(path.file_name().unwrap_or_default().display())
}

fn hash_file(path: &Path) -> io::Result<Hash> {
    Ok(Hasher::new().update_reader(File::open(path)?)?.finalize())
}

/// The digest of the files at and under `top`, if there are any. Follows symlinks to other parts of
/// the project, since a `git pull` can change those too.
fn hash_tree(
    top: &Path,
    plugin: &Path,
    project: Option<&Path>,
    inputs: &WatchedFiles,
) -> Option<Hash> {
    let (mut hasher, mut pending, mut followed) =
        (Hasher::new(), vec![top.to_owned()], BTreeSet::<PathBuf>::new());
    while let Some(root) = pending.pop() {
        let entries = WalkDir::new(&root).follow_root_links(false).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.file_name() != ".git").flatten() {
            let (path, kind) = (entry.path(), entry.file_type());
            inputs.watch(path);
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

/// Whether this is a `.pyc` file that can be ignored: Python writes these at run time and uses one
/// only if it matches the source's mtime. A hash-based one (PEP 552) can run whatever the source
/// says, so it is not ignored.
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

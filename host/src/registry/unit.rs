//! A plugin as one unit: its name, the user's table for it, and its parts.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use super::{
    Builder, Cause, Problem,
    discover::{Found, Place},
    plan::Plan,
};
use crate::{
    config::PluginConfig,
    files::Inputs,
    plugin::{Contents, DeclaredServer, Fault, Manifest, Off, Part, Reader, Switches},
    sandbox::Source,
    tool::{Suggestion, names},
};

/// A plugin, or a server of the user's own, with everything but its components read.
pub struct Unit {
    /// What its tools, skills, commands and agents go by.
    pub name: String,
    pub table: Table,
    pub options: PluginConfig,
    pub root: Option<PathBuf>,
    /// Where its servers start, and what `${PLUGIN_ROOT}` and `${PLUGIN_DATA}` stand for.
    pub folder: PathBuf,
    pub data: Option<PathBuf>,
    pub version: String,
    pub description: String,
    pub sources: Vec<Source>,
    pub contents: Contents,
    pub is_listed: bool,
    /// The digest of its pin in the lockfile.
    pub pin: Option<blake3::Hash>,
}

/// The table of the config that speaks for a unit.
#[derive(Debug, Clone)]
pub enum Table {
    Plugin(String),
    Server(String),
}

impl Table {
    pub fn keys(&self) -> [&str; 2] {
        match self {
            Self::Plugin(name) => ["plugin", name],
            Self::Server(name) => ["mcp", name],
        }
    }

    pub fn heading(&self) -> Arc<str> {
        let [group, name] = self.keys();
        names::config_table(group, name).into()
    }
}

/// A plugin of which only the manifest has been read.
struct Named<'a> {
    found: Found,
    name: String,
    folder: Option<(Reader<'a>, Manifest)>,
}

/// Reads the plugins that were found and the user's own servers, as far as the builder wants them.
pub fn read(
    builder: &Builder,
    found: Vec<Found>,
    unlisted: &[String],
    inputs: &Inputs,
    plan: &mut Plan,
) -> Vec<Unit> {
    let problems = &mut plan.problems;
    let config = &builder.config;
    let named: Vec<_> = found
        .into_iter()
        .filter_map(|found| {
            Named::new(found, inputs).map_err(|problem| problems.push(*problem)).ok()
        })
        .collect();

    let own = config.mcp.iter().filter(|_| !builder.is_for_paths_alone);
    let mut owners: BTreeMap<&str, (Option<usize>, String)> =
        own.clone().map(|(name, _)| (&**name, (None, names::config_table("mcp", name)))).collect();
    let mut is_refused = vec![false; named.len()];
    // A plugin owns the name that it was given too, so that no manifest can take that one's table.
    for (position, plugin) in named.iter().enumerate().filter(|_| !builder.is_for_paths_alone) {
        let place = plugin.found.place.path();
        for name in [&plugin.name, &plugin.found.given] {
            let shown = || {
                place.map_or("another that the program gave".to_owned(), |place| {
                    place.display().to_string()
                })
            };
            let (owner, other) = owners.entry(name).or_insert_with(|| (Some(position), shown()));
            if *owner != Some(position) && !std::mem::replace(&mut is_refused[position], true) {
                problems.push(
                    Problem::error(Cause::NameTaken(name.clone(), other.clone()))
                        .of(&plugin.name)
                        .at(place),
                );
            }
        }
    }
    let is_plugin = |name: &str| {
        owners.get(name).is_some_and(|(owner, _)| owner.is_some())
            || unlisted.iter().any(|lying| lying == name)
    };
    for name in config.plugin.keys().filter(|name| !builder.is_for_paths_alone && !is_plugin(name))
    {
        let suggestion = Suggestion::new(name, named.iter().map(|plugin| &*plugin.found.given));
        problems.push(
            Problem::error(Cause::NoSuchPlugin(name.clone(), suggestion))
                .of(name)
                .in_config(config, &["plugin", name]),
        );
    }

    if let Some(wanted) = &builder.only_plugins {
        let names = named.iter().map(|plugin| &plugin.name).chain(config.mcp.keys());
        plan.passed_over = names.filter(|name| !wanted.contains(*name)).cloned().collect();
    }

    let kept = named.into_iter().zip(is_refused).filter(|(_, is_refused)| !is_refused);
    let mut units: Vec<_> =
        kept.filter_map(|(plugin, _)| plugin.read(builder, inputs, problems)).collect();
    for (name, server) in own.filter(|(name, server)| builder.wants(name, &server.options)) {
        let (file, line) = (config.path().map(Into::into), config.line_of(&["mcp", name]));
        let mut contents = Contents::default();
        match server.declaration.transport() {
            _ if server.declaration.disabled => {
                contents.off.push(Off { part: Part::Mcp, name: None })
            }
            Ok(_) => contents.servers.push(DeclaredServer {
                name: name.clone(),
                declaration: server.declaration.clone(),
                file,
                line,
            }),
            Err(problem) => problems.push(
                Problem::error(Fault::BadServer(name.clone(), problem.to_owned()))
                    .of(name)
                    .in_config(config, &["mcp", name]),
            ),
        }
        let folder = std::path::absolute(config.resolve(".")).unwrap_or_default();
        units.push(Unit {
            folder,
            contents,
            ..Unit::new(name, Table::Server(name.clone()), &server.options)
        });
    }
    units.sort_by(|a, b| a.name.cmp(&b.name));
    units
}

impl Unit {
    fn new(name: &str, table: Table, options: &PluginConfig) -> Self {
        Self {
            name: name.to_owned(),
            table,
            options: options.clone(),
            root: None,
            folder: PathBuf::new(),
            data: None,
            version: String::new(),
            description: String::new(),
            sources: Vec::new(),
            contents: Contents::default(),
            is_listed: true,
            pin: None,
        }
    }
}

impl<'a> Named<'a> {
    fn new(found: Found, inputs: &'a Inputs) -> Result<Self, Box<Problem>> {
        let refuse =
            |cause: Cause| Box::new(Problem::error(cause).of(&found.given).at(found.place.path()));
        let folder = match &found.place {
            Place::Component(_) => None,
            Place::Pinned(path, ..) => {
                // One that is not here is reported when it is checked.
                let mut reader = Reader::open(path, inputs).ok();
                let manifest = reader.as_mut().and_then(Reader::manifest).unwrap_or_default();
                reader.map(|reader| (reader, manifest))
            }
            Place::Folder(path, marketplace) => {
                let mut reader = Reader::open(path, inputs)
                    .map_err(|error| refuse(Fault::Unreadable(error).into()))?;
                let entry = || {
                    Reader::open(marketplace.as_ref()?, inputs)
                        .ok()?
                        .marketplace_entry(&found.given)
                };
                let manifest = reader.manifest().or_else(entry).unwrap_or_default();
                Some((reader, manifest))
            }
        };
        let own = folder
            .as_ref()
            .and_then(|(_, manifest)| manifest.name.clone())
            .filter(|name| !name.is_empty());
        let name = own.unwrap_or_else(|| found.given.clone());
        // A colon would let one plugin's skill have the full name of another's.
        if name.contains(':')
            || [&name, &found.given]
                .iter()
                .any(|name| name.is_empty() || name.contains(char::is_control))
        {
            return Err(refuse(Cause::BadName));
        }
        Ok(Self { found, name, folder })
    }

    fn read(self, builder: &Builder, inputs: &Inputs, problems: &mut Vec<Problem>) -> Option<Unit> {
        let (Self { found, name, folder }, config) = (self, &builder.config);
        let [given, claimed] = [&found.given, &name].map(|key| config.plugin.get(key));
        let claimed = claimed.filter(|_| name != found.given);
        if claimed.is_some_and(|table| given.is_some() || table.has_privileges()) {
            let cause = Cause::ClaimedName(names::config_table("plugin", &found.given));
            problems.push(Problem::error(cause).of(&name).in_config(config, &["plugin", &name]));
            return None;
        }
        let defaults = PluginConfig::default();
        let options = given.or(claimed).unwrap_or(&defaults);
        if !builder.wants(&name, options) && !builder.wants_by_name(&found) {
            return None;
        }
        if let Place::Pinned(path, shelf, pin) = &found.place
            && let Err(error) = shelf.check(pin.content)
        {
            problems.push(Problem::error(error).of(&name).at(path.exists().then_some(path)));
            return None;
        }
        let key = if claimed.is_some() { &name } else { &found.given };
        let in_table = |problem: Problem, part: Part| {
            problem.of(&name).in_config(config, &["plugin", key, part.key()])
        };

        let mut switches: Switches = found.switches;
        for (part, switch) in options.switches().0 {
            if switches.0.insert(part, switch.clone()).is_some_and(|listed| listed != switch) {
                problems.push(in_table(Problem::error(Cause::SwitchedTwice(part)), part));
            }
        }
        let mut unit = Unit {
            root: found.place.path().map(Into::into),
            is_listed: found.is_listed,
            pin: found.place.pin(),
            ..Unit::new(&name, Table::Plugin(key.clone()), options)
        };
        let findings = match (found.place, folder) {
            (Place::Component(source), _) => {
                source.path().inspect(|path| inputs.note(path));
                let (is_kept, findings) =
                    switches.apply_to_lone_component(&found.given, &mut unit.contents.off);
                unit.sources.extend(is_kept.then_some(source));
                findings
            }
            (_, Some((mut reader, manifest))) => {
                unit.data =
                    builder.dirs.as_ref().map(|dirs| dirs.data.join("plugins").join(&found.given));
                reader.data = unit.data.clone().unwrap_or_default();
                unit.contents = reader.contents(&manifest, &switches);
                unit.contents.agents.iter_mut().for_each(|agent| agent.plugin = Some(name.clone()));
                unit.sources = unit.contents.components.iter().cloned().map(Source::File).collect();
                (unit.folder, unit.version, unit.description) = (
                    reader.real_root().to_owned(),
                    manifest.text("version"),
                    manifest.text("description"),
                );
                if unit.contents.is_empty()
                    && reader.findings.iter().all(|finding| finding.fault.is_warning())
                {
                    let problem = if found.is_listed && manifest.file.is_none() {
                        Problem::error
                    } else {
                        Problem::warning
                    };
                    problems.push(problem(Cause::NoParts).of(&name).at(unit.root.as_ref()));
                }
                reader.findings
            }
            (_, None) => Vec::new(),
        };
        problems.extend(findings.into_iter().map(|finding| match finding.fault {
            fault @ Fault::NoSuchPart(part, ..) => in_table(Problem::error(fault), part),
            _ => Problem::from(finding).of(&name),
        }));
        Some(unit)
    }
}

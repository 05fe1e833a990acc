//! Every tool, by key.

use std::{collections::HashMap, fmt, sync::Arc};

use super::{
    CallError, Caller, Definition, Failure, Limits, Recorder, Report, Tool,
    names::{Suggestion, shorten, wire_name},
};

const MAX_ECHOED_NAME: usize = 200;

/// A tool under its key.
#[derive(Debug, Clone)]
pub struct Entry {
    key: String,
    wire_name: String,
    plugin: Arc<str>,
    table: Option<Arc<str>>,
    users: Option<Arc<[String]>>,
    pub(super) tool: Tool,
}

impl Entry {
    pub(super) fn new(key: String, plugin: Arc<str>, tool: Tool) -> Self {
        Self { wire_name: wire_name(&key), key, plugin, table: None, users: None, tool }
    }

    /// Says under which heading of the config its limits and grants are set.
    pub(crate) fn set_under(self, table: Arc<str>) -> Self {
        Self { table: Some(table), ..self }
    }

    /// Hides it from every named caller but these.
    pub(crate) fn only_for(self, users: Option<Arc<[String]>>) -> Self {
        Self { users, ..self }
    }

    /// Gives it the table and the users of `other`, a tool of the same plugin.
    pub(crate) fn like(self, other: &Self) -> Self {
        Self { table: other.table.clone(), users: other.users.clone(), ..self }
    }

    pub(crate) fn tool(&self) -> &Tool {
        &self.tool
    }

    /// A tool of Toolcrib's or of the embedding program's, whose name is its key.
    pub(crate) fn own(tool: Tool) -> Self {
        Self::new(tool.definition.name.clone(), "toolcrib".into(), tool)
    }

    /// Whether `caller` may see and call it.
    pub fn is_for(&self, caller: &Caller) -> bool {
        caller.is_among(self.users.as_deref())
    }

    /// Its name in the index, such as `text.stats`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its name in MCP and in model APIs, such as `text__stats`.
    pub fn wire_name(&self) -> &str {
        &self.wire_name
    }

    /// The plugin that it comes from.
    pub fn plugin(&self) -> &str {
        &self.plugin
    }

    /// Its description, schemas and effect.
    pub fn definition(&self) -> &Definition {
        &self.tool.definition
    }

    /// What a call to it may use.
    pub fn limits(&self) -> &Limits {
        self.tool.provider.limits()
    }

    pub(super) fn error(&self, failure: Failure, report: &Report) -> CallError {
        let refusals = if report.refusals.is_empty() { &report.hints } else { &report.refusals };
        CallError {
            table: self.table.clone(),
            refusals: refusals.as_slice().into(),
            state_lost: report.state_lost,
            ..CallError::new(self.key.clone(), failure)
        }
    }

    fn origin(&self) -> String {
        format!("`{}` of plugin `{}`", self.definition().name, self.plugin)
    }
}

/// Two tools that a caller could not tell apart.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{first} and {second} would both be called `{name}`. Give one of them another name with `rename` or `prefix`, or drop it with `except`"
)]
#[non_exhaustive]
pub struct Collision {
    /// The key or wire name that they share.
    pub name: String,
    /// The plugin of the second.
    pub plugin: String,
    first: String,
    second: String,
}

/// An immutable set of tools, each found by its key or its wire name.
#[derive(Default)]
pub struct Index {
    entries: Vec<Entry>,
    positions: HashMap<String, usize>,
    pub(super) recorders: Vec<Arc<dyn Recorder>>,
}

impl Index {
    /// Indexes `entries`, unless any two share a name.
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Result<Self, Vec<Collision>> {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        let mut positions = HashMap::with_capacity(entries.len() * 2);
        let mut collisions = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            for name in [&entry.key, &entry.wire_name] {
                let first = *positions.entry(name.clone()).or_insert(position);
                if first != position {
                    collisions.push(Collision {
                        name: name.clone(),
                        plugin: entry.plugin().to_owned(),
                        first: entries[first].origin(),
                        second: entry.origin(),
                    });
                    break;
                }
            }
        }
        if collisions.is_empty() {
            Ok(Self { entries, positions, recorders: Vec::new() })
        } else {
            Err(collisions)
        }
    }

    /// Has every call recorded, by any earlier recorders too.
    pub fn with_recorder(mut self, recorder: Arc<dyn Recorder>) -> Self {
        self.recorders.push(recorder);
        self
    }

    /// An index of other tools, whose calls are recorded as this one's are.
    #[cfg(feature = "agent")]
    pub(crate) fn beside(
        &self,
        entries: impl IntoIterator<Item = Entry>,
    ) -> Result<Self, Vec<Collision>> {
        Ok(Self { recorders: self.recorders.clone(), ..Self::new(entries)? })
    }

    /// The tool with this key or wire name.
    pub fn get(&self, name: &str) -> Result<&Entry, CallError> {
        self.get_for(&Caller::default(), name)
    }

    /// The same, where a tool that is not for `caller` is as unknown as one that does not exist.
    pub fn get_for(&self, caller: &Caller, name: &str) -> Result<&Entry, CallError> {
        self.find(caller, name).ok_or_else(|| {
            let tool = shorten(name.to_owned(), MAX_ECHOED_NAME);
            let suggestion = Suggestion::new(&tool, self.entries_for(caller).map(Entry::key));
            CallError::new(tool, Failure::UnknownTool(suggestion))
        })
    }

    pub(crate) fn find(&self, caller: &Caller, name: &str) -> Option<&Entry> {
        Some(&self.entries[*self.positions.get(name)?]).filter(|entry| entry.is_for(caller))
    }

    /// The tools that `caller` may see.
    pub fn entries_for(&self, caller: &Caller) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.is_for(caller))
    }

    /// Every tool, in the order of the keys.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.iter().map(Entry::key)).finish()
    }
}

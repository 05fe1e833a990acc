//! Every tool, by key.

use std::{collections::HashMap, fmt, sync::Arc};

use super::{
    CallError, Definition, Failure, Limits, Report, Tool,
    names::{Suggestion, shorten, wire_name},
};

const MAX_ECHOED_NAME: usize = 200;

/// A tool under its key.
#[derive(Debug, Clone)]
pub struct Entry {
    key: String,
    wire_name: String,
    /// The plugin whose `users` decide who sees it. `None` for a tool that belongs to no plugin.
    pub(crate) plugin: Option<Arc<str>>,
    pub(crate) tool: Tool,
}

impl Entry {
    pub(super) fn new(key: String, plugin: Option<Arc<str>>, tool: Tool) -> Self {
        Self { wire_name: wire_name(&key), key, plugin, tool }
    }

    /// An entry whose key is the tool's own name, with no prefix.
    pub(crate) fn unprefixed(tool: Tool, plugin: Option<&str>) -> Self {
        Self::new(tool.definition.name.clone(), plugin.map(Arc::from), tool)
    }

    pub(crate) fn with_tool(&self, tool: Tool) -> Self {
        Self { tool, ..self.clone() }
    }

    /// Its name in the index, such as `text.stats`.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its name in MCP and in model APIs, such as `text__stats`.
    pub fn wire_name(&self) -> &str {
        &self.wire_name
    }

    /// The plugin that it comes from, or `toolcrib` if it has none.
    pub fn plugin(&self) -> &str {
        self.plugin.as_deref().unwrap_or("toolcrib")
    }

    /// Its description, schemas and effect.
    pub fn definition(&self) -> &Definition {
        &self.tool.definition
    }

    /// What a call to it may use.
    pub fn limits(&self) -> &Limits {
        &self.tool.limits
    }

    pub(super) fn error(&self, failure: Failure, report: &Report) -> CallError {
        let refusals = if report.refusals.is_empty() { &report.hints } else { &report.refusals };
        CallError {
            table: self.tool.table.clone(),
            refusals: refusals.as_slice().into(),
            state_lost: report.state_lost,
            ..CallError::new(self.key.clone(), failure)
        }
    }

    fn origin(&self) -> String {
        format!("`{}` of plugin `{}`", self.definition().name, self.plugin())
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
    /// The plugin of the tool that was added second.
    pub plugin: String,
    first: String,
    second: String,
}

/// An immutable set of tools, each found by its key or its wire name.
#[derive(Default)]
pub struct Index {
    entries: Vec<Entry>,
    positions: HashMap<String, usize>,
}

impl Index {
    /// Indexes `entries`, unless any two share a name.
    pub(crate) fn new(entries: impl IntoIterator<Item = Entry>) -> Result<Self, Collision> {
        let mut index = Self::default();
        entries.into_iter().try_for_each(|entry| index.insert(entry))?;
        index.sort();
        Ok(index)
    }

    /// Adds `entry`, unless its key or wire name is taken. Call `sort` after the last insert.
    pub(crate) fn insert(&mut self, entry: Entry) -> Result<(), Collision> {
        self.check_free(&entry)?;
        self.positions
            .extend([&entry.key, &entry.wire_name].map(|name| (name.clone(), self.entries.len())));
        self.entries.push(entry);
        Ok(())
    }

    pub(crate) fn check_free(&self, entry: &Entry) -> Result<(), Collision> {
        let names = [&entry.key, &entry.wire_name];
        if let Some((name, first)) = names.iter().find_map(|name| Some((name, self.find(name)?))) {
            return Err(Collision {
                name: (*name).clone(),
                plugin: entry.plugin().to_owned(),
                first: first.origin(),
                second: entry.origin(),
            });
        }

        Ok(())
    }

    pub(crate) fn sort(&mut self) {
        self.entries.sort_by(|a, b| a.key.cmp(&b.key));
        for (position, entry) in self.entries.iter().enumerate() {
            for name in [&entry.key, &entry.wire_name] {
                self.positions.get_mut(name).into_iter().for_each(|old| *old = position);
            }
        }
    }

    /// The tool with this key or wire name.
    pub fn get(&self, name: &str) -> Result<&Entry, CallError> {
        self.find(name).ok_or_else(|| unknown_tool(name, &self.entries))
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Entry> {
        self.positions.get(name).map(|&position| &self.entries[position])
    }

    /// Every tool, in the order of the keys.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }
}

/// The error for a name that matches none of `known`, with a suggestion from among them.
pub fn unknown_tool<'a>(name: &str, known: impl IntoIterator<Item = &'a Entry>) -> CallError {
    let tool = shorten(name.to_owned(), MAX_ECHOED_NAME);
    let suggestion = Suggestion::new(&tool, known.into_iter().map(Entry::key));
    CallError::new(tool, Failure::UnknownTool(suggestion))
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.iter().map(Entry::key)).finish()
    }
}

//! Which of a provider's tools are offered, and under which keys.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde::Deserialize;

use super::{
    Collision, Entry, Index, Tool,
    names::{Suggestion, may_start_with},
};

/// Filters and renames tools. Names in it are the tools' own, unprefixed, and match exactly.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Keeps just these. An empty list keeps none.
    pub only: Option<Vec<String>>,
    /// Then drops these.
    pub except: Vec<String>,
    /// Maps a tool's name to its full key. No prefix is added.
    pub rename: BTreeMap<String, String>,
    /// The prefix of tools that are not renamed. The default is the plugin's name and a dot.
    pub prefix: Option<String>,
}

impl Options {
    /// Options that keep just `names`.
    pub fn only(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(names.into_iter().map(Into::into).collect()), ..Self::default() }
    }

    /// Options that drop `names`.
    pub fn except(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { except: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Removes the names that fail `passes` from `only`, `except` and `rename`.
    pub(crate) fn keep_names(&mut self, mut passes: impl FnMut(&str) -> bool) {
        let lists = self.only.iter_mut().chain([&mut self.except]);
        lists.for_each(|names| names.retain(|name| passes(name)));
        self.rename.retain(|name, _| passes(name));
    }

    pub(crate) fn prefix_for(&self, plugin: &str) -> String {
        self.prefix.clone().unwrap_or_else(|| format!("{plugin}."))
    }

    /// Whether these options could give `name` (a key or a wire name) to a tool of `plugin` whose
    /// local name starts with `local_prefix`.
    pub(crate) fn may_give_key(&self, plugin: &str, local_prefix: &str, name: &str) -> bool {
        let renamed = self.rename.iter().filter(|(local, _)| local.starts_with(local_prefix));
        let prefix = self.prefix_for(plugin) + local_prefix;
        renamed.map(|(_, key)| key).chain([&prefix]).any(|start| may_start_with(name, start))
    }

    fn keeps(&self, name: &String) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(name)) && !self.except.contains(name)
    }
}

/// An option that cannot be applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolkitError {
    /// A name matches no tool.
    #[error("`{option}` names `{name}`, which is not one of this plugin's tools. {suggestion}")]
    UnknownTool {
        /// The option that holds the name.
        option: &'static str,
        /// The name.
        name: String,
        /// What may have been meant.
        suggestion: Suggestion,
    },
    /// A key is empty or has control characters.
    #[error("`{option}` makes the key {key:?}. A key is not empty, and has no control characters")]
    BadKey {
        /// The option that made the key.
        option: &'static str,
        /// The key.
        key: String,
    },
}

impl ToolkitError {
    /// The option at fault.
    pub fn option(&self) -> &'static str {
        let (Self::UnknownTool { option, .. } | Self::BadKey { option, .. }) = self;
        option
    }

    /// An error for each name that matches no tool.
    pub(crate) fn for_unknown<'a>(
        option: &'static str,
        names: impl IntoIterator<Item = &'a String>,
        tools: &[Tool],
    ) -> Vec<Self> {
        let known = || tools.iter().map(|tool| tool.definition.name.as_str());
        let unknown = names.into_iter().filter(|name| !known().any(|known| known == *name));
        unknown
            .map(|name| Self::UnknownTool {
                option,
                name: name.clone(),
                suggestion: Suggestion::new(name, known()),
            })
            .collect()
    }
}

/// Tools with their keys.
#[derive(Debug, Clone, Default)]
pub struct Toolkit {
    /// The tools that are offered.
    pub(crate) entries: Vec<Entry>,
    /// The local names of the tools that `only` or `except` filtered out.
    pub(crate) left_out: Vec<String>,
    /// Descriptions of what was requested but is not available.
    pub(crate) missing_servers: Vec<String>,
}

impl Toolkit {
    /// Applies `only`, `except`, `rename` and `prefix`, in that order, to a plugin's tools.
    /// An option that cannot be applied gives an error, and the rest still apply.
    pub(crate) fn new(
        plugin: &str,
        tools: &[Tool],
        options: &Options,
    ) -> (Self, Vec<ToolkitError>) {
        let mut errors = ToolkitError::for_unknown("only", options.only.iter().flatten(), tools);
        errors.extend(ToolkitError::for_unknown("except", &options.except, tools));
        errors.extend(ToolkitError::for_unknown("rename", options.rename.keys(), tools));

        let prefix = options.prefix_for(plugin);
        let plugin = Arc::<str>::from(plugin);
        let mut toolkit = Self::default();
        for tool in tools {
            let name = &tool.definition.name;
            if !options.keeps(name) {
                toolkit.left_out.push(name.clone());
                continue;
            }
            let (option, key) = match options.rename.get(name) {
                Some(key) => ("rename", key.clone()),
                None => ("prefix", format!("{prefix}{name}")),
            };
            if key.is_empty() || key.contains(char::is_control) {
                errors.push(ToolkitError::BadKey { option, key });
            } else {
                toolkit.entries.push(Entry::new(key, Some(plugin.clone()), tool.clone()));
            }
        }
        (toolkit, errors)
    }

    /// Combines two toolkits. The same tool under the same key is kept once.
    pub fn merge(mut self, other: Self) -> Result<Self, Collision> {
        let mut seen = HashSet::new();
        self.entries.extend(other.entries);
        self.entries.retain(|entry| {
            seen.insert((
                entry.key().to_owned(),
                Arc::as_ptr(&entry.tool.provider).cast::<()>(),
                entry.definition().name.clone(),
            ))
        });
        self.missing_servers.extend(other.missing_servers);
        Index::new(self.entries.iter().cloned()).map(|_| self)
    }

    /// Adds a tool, using its name as its key.
    pub fn with(self, tool: Tool) -> Result<Self, Collision> {
        self.merge(Self { entries: vec![Entry::unprefixed(tool, None)], ..Self::default() })
    }
}

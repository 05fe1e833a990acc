//! A plugin's tools as an agent chooses them, from those that the config has left in the index.

use super::{BindError, PluginInfo, Snapshot};
use crate::tool::{Entry, Options, Suggestion, Tool, Toolkit};

/// A part of a plugin whose tools are not known, so that no name can be checked against it.
#[derive(Debug, Clone)]
pub struct Unknown {
    /// What their local names start with.
    pub prefix: String,
    pub why: Why,
}

#[derive(Debug, Clone)]
pub enum Why {
    Off,
    /// The MCP server of this name is not running, or has never answered.
    NotStarted(String),
    Down(String),
}

impl Snapshot {
    /// The plugin of this name.
    pub fn plugin(&self, name: &str) -> Result<&PluginInfo, BindError> {
        let by_own_name =
            self.plugins.binary_search_by(|plugin| plugin.name.as_str().cmp(name)).ok();
        let by_given_name = || self.plugins.iter().position(|plugin| plugin.granted_as == name);
        by_own_name.or_else(by_given_name).map(|at| &self.plugins[at]).ok_or_else(|| {
            let names = self.plugins.iter().map(|plugin| &plugin.name).chain(&self.passed_over);
            BindError::Unknown(
                "plugin",
                name.to_owned(),
                Suggestion::with_choices(name, names.map(String::as_str)),
            )
        })
    }

    pub(super) fn entries_of<'a>(
        &'a self,
        plugin: &'a PluginInfo,
    ) -> impl Iterator<Item = &'a Entry> {
        plugin.tools.iter().filter_map(|key| self.index.get(key).ok())
    }

    /// The tools of `plugin` that `options` choose. Unless those say otherwise, they keep their keys.
    pub fn toolkit(&self, plugin: &PluginInfo, options: &Options) -> Result<Toolkit, BindError> {
        let entries: Vec<_> = self.entries_of(plugin).collect();
        let names: Vec<_> = entries.iter().map(|entry| entry.definition().name.as_str()).collect();
        let mut checked = options.clone();
        checked.keep_names(|name| {
            let is_unknowable = plugin.unknown.iter().any(|part| name.starts_with(&part.prefix));
            names.contains(&name)
                || !(is_unknowable || plugin.left_out.iter().any(|left| left == name))
        });
        for entry in entries.iter().filter(|_| options.prefix.is_none()) {
            checked
                .rename
                .entry(entry.definition().name.clone())
                .or_insert_with(|| entry.key().to_owned());
        }
        let tools: Vec<Tool> = entries.iter().map(|entry| entry.tool().clone()).collect();
        let mut toolkit = Toolkit::new(&plugin.name, &tools, &checked).map_err(|mut errors| {
            BindError::Toolkit(
                plugin.name.clone(),
                errors.swap_remove(0).into(),
                Suggestion::choices(&names),
            )
        })?;
        if let Some(first) = entries.first() {
            toolkit.entries = toolkit.entries.into_iter().map(|entry| entry.like(first)).collect();
        }
        let is_named =
            |prefix: &str| options.only.iter().flatten().any(|name| name.starts_with(prefix));
        toolkit.unserved.extend(plugin.unknown.iter().filter_map(
            |Unknown { prefix, why }| match why {
                Why::NotStarted(_) if options.only.is_none() => why.in_words(plugin),
                // One that is down is a warning already, and costs an agent only what it asked for by name.
                _ => why.in_words(plugin).filter(|_| is_named(prefix)),
            },
        ));
        Ok(toolkit)
    }
}

impl Why {
    pub fn in_words(&self, plugin: &PluginInfo) -> Option<String> {
        let (server, state) = match self {
            Self::Off => return None,
            Self::NotStarted(server) => {
                (server, "has not been started. Use a host from `Builder::load`, which starts it")
            }
            Self::Down(server) => (server, "is down, or has no URL"),
        };
        Some(format!("the MCP server `{server}` of `{}` {state}", plugin.name))
    }
}

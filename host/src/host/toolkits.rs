//! Applies an agent's tool options to the plugin tools that the config has left in the index.

use super::{BindError, Snapshot, snapshot::UnlistedReason};
use crate::{
    load::{LoadedPlugin, PluginInfo},
    tool::{Options, Suggestion, Toolkit},
};

impl Snapshot {
    /// The plugin that an agent names, or why the agent cannot have it.
    pub(crate) fn require_plugin(&self, name: &str) -> Result<&PluginInfo, BindError> {
        if let Some(exclusion) = self.plan.plugin(name).and_then(|plugin| plugin.exclusion.as_ref())
        {
            return Err(BindError::Unavailable(name.to_owned(), exclusion.to_string()));
        }
        self.plugin(name).ok_or_else(|| {
            let unselected = self.plan.unselected.iter().map(String::as_str);
            let names = self.plan.plugins.iter().map(LoadedPlugin::name).chain(unselected);
            BindError::Unknown("plugin", name.to_owned(), Suggestion::with_choices(name, names))
        })
    }

    /// The tools of `plugin` that `options` select. They keep their keys, unless `options` rename
    /// them or set a prefix.
    pub(crate) fn toolkit(
        &self,
        plugin: &PluginInfo,
        options: &Options,
    ) -> Result<Toolkit, BindError> {
        let (entries, unlisted) =
            (Vec::from_iter(self.entries_of(plugin)), self.unlisted_of(&plugin.name));
        let names: Vec<_> = entries.iter().map(|entry| entry.definition().name.as_str()).collect();
        let mut checked = options.clone();
        checked.keep_names(|name| {
            let may_be_unlisted = unlisted.iter().any(|part| name.starts_with(&part.prefix));
            names.contains(&name)
                || !(may_be_unlisted || plugin.left_out.iter().any(|left| left == name))
        });
        for entry in entries.iter().filter(|_| options.prefix.is_none()) {
            let name = entry.definition().name.clone();
            checked.rename.entry(name).or_insert_with(|| entry.key().to_owned());
        }
        let tools: Vec<_> = entries.iter().map(|entry| entry.tool.clone()).collect();
        let (mut toolkit, errors) = Toolkit::new(&plugin.name, &tools, &checked);
        if let Some(error) = errors.into_iter().next() {
            return Err(BindError::Toolkit(
                plugin.name.clone(),
                error.into(),
                Suggestion::choices(&names),
            ));
        }
        for part in unlisted {
            let is_named = options.only.iter().flatten().any(|name| name.starts_with(&part.prefix));
            let (server, state) = match &part.reason {
                UnlistedReason::NotStarted(server) if is_named || options.only.is_none() => (
                    server,
                    "has not been started. Use a host from `Builder::load`, which starts it",
                ),
                // A server that is down only blocks agents that name its tools. Others just see the
                // snapshot's warning.
                UnlistedReason::Down(server, _) if is_named => (server, "is down, or has no URL"),
                _ => continue,
            };
            toolkit
                .missing_servers
                .push(format!("the MCP server `{server}` of `{}` {state}", plugin.name));
        }
        Ok(toolkit)
    }
}

//! Sets an agent up: all that can be refused is refused here, before any request to a model.

use std::{collections::BTreeSet, sync::Arc};

use super::{Agent, AgentError, Catalog, Plugins, Ready};
use crate::{
    host::{Extras, Host, LookupError, Snapshot, off_runtime, pick},
    load::{PluginNames, Selection},
    plugin::AgentDefinition,
    tool::{Caller, Toolkit},
    view::View,
};

const BUILT_IN: &str = "You are a helpful assistant. Where one of your tools does a job better than you would, use it.";

impl Agent {
    /// Loads the plugins that it names, chooses its tools, and does the same for its sub-agents.
    pub async fn prepare(&self, plugins: &Plugins) -> Result<Ready, AgentError> {
        let mut own = Vec::new();
        for agent in &self.agents {
            own.push(Box::pin(agent.prepare(plugins)).await?);
        }
        let view = self.load(plugins).await?.view(Caller::default());
        let given = match self.tools.clone() {
            Some(choose) => {
                // On a thread of its own, where it can wait for each plugin that it names.
                let catalog = Catalog {
                    plugins: plugins.clone(),
                    runtime: tokio::runtime::Handle::current(),
                };
                Some(off_runtime(move || choose(&catalog)).await?)
            }
            None => None,
        };
        let bound = view.snapshot.bind(&self.definition, self.extras(given))?;
        Ready::new(&view, Arc::new(bound), own)
    }

    /// The plugins whose tools it or its sub-agents use, and so whose servers they need.
    pub(crate) fn uses(&self, snapshot: &Snapshot) -> Result<BTreeSet<String>, AgentError> {
        let bound = snapshot.bind(&self.definition, self.extras(None))?;
        let team = snapshot.team_of(&bound.agents)?;
        Ok(team.values().flat_map(|agent| &agent.uses).chain(&bound.uses).cloned().collect())
    }

    /// The agent of this name that the view's caller may run. With no name, the default one, or else one that is built in.
    pub fn find(view: &View, name: Option<&str>) -> Result<Self, LookupError> {
        let mut visible = view.agents();
        Ok(match name {
            Some(name) => {
                pick("agent", name, visible.map(|agent| (agent.full_name(), agent)))?.clone().into()
            }
            None => visible
                .find(|agent| agent.is_default)
                .map_or_else(|| Self::new(BUILT_IN), |agent| agent.clone().into()),
        })
    }

    fn extras(&self, tools: Option<Toolkit>) -> Extras {
        let agents = self.agents.iter().map(|agent| agent.definition.full_name()).collect();
        Extras { tools, plugins: self.more_plugins.clone(), agents }
    }

    /// A host with the plugins that it names, and those that their agents name.
    async fn load(&self, plugins: &Plugins) -> Result<Host, AgentError> {
        let own = &self.definition;
        let names = own
            .mentions()
            .map(str::to_owned)
            .chain(own.plugin.clone())
            .chain(self.more_plugins.clone());
        let listed = own.plugins.is_none() && own.plugin.is_none();
        let mut wanted = PluginNames { names: names.collect(), listed };
        loop {
            let host = plugins.host_with(Selection::Plugins(wanted.clone())).await?;
            let snapshot = host.snapshot();
            let lists_nothing =
                self.tools.is_none() && own.tools.is_none() && self.agents.is_empty();
            // Either of these may reach any plugin.
            if (lists_nothing && own.inherits() && snapshot.config.run.auto_inherit)
                || !own.agents.is_empty()
            {
                return Ok(plugins.host_with(Selection::Everything).await?);
            }
            let known = wanted.names.len();
            let of_plugins = snapshot.agents().filter(|agent| agent.plugin.is_some());
            wanted.names.extend(of_plugins.flat_map(AgentDefinition::mentions).map(str::to_owned));
            if wanted.names.len() == known {
                return Ok(host);
            }
        }
    }
}

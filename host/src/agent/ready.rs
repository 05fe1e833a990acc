//! Sets an agent up: all that can be refused is refused here, before any request to a model.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Agent, AgentError, Catalog, Plugins, model::Model};
use crate::{
    plugin::AgentDefinition,
    registry::{BoundAgent, Extras, LISTED, LookupError, Snapshot, pick},
    tool::{Caller, Toolkit},
};

const BUILT_IN: &str = "You are a helpful assistant. Where one of your tools does a job better than you would, use it.";

/// An agent that is set up, and can be run any number of times. Clones are cheap.
#[derive(Clone)]
pub struct Ready(pub(super) Arc<Member>);

pub(super) struct Member {
    pub bound: Arc<BoundAgent>,
    pub model: Model,
    pub snapshot: Arc<Snapshot>,
    /// Its sub-agents that are Rust values.
    own: Vec<Ready>,
    /// The agents from files that it may reach, with their models.
    team: Arc<BTreeMap<String, (Arc<BoundAgent>, Model)>>,
}

impl Agent {
    /// Loads the plugins that it names, chooses its tools, and does the same for its sub-agents.
    pub async fn prepare(&self, plugins: &Plugins) -> Result<Ready, AgentError> {
        let mut own = Vec::new();
        for agent in &self.agents {
            own.push(Box::pin(agent.prepare(plugins)).await?);
        }
        let snapshot = self.load(plugins).await?;
        let given = match self.tools.clone() {
            Some(choose) => {
                // On a thread of its own, where it can wait for each plugin that it names.
                let catalog = Catalog {
                    plugins: plugins.clone(),
                    runtime: tokio::runtime::Handle::current(),
                };
                let chosen = tokio::task::spawn_blocking(move || choose(&catalog)).await;
                Some(chosen.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))?)
            }
            None => None,
        };
        let bound = snapshot.bind(&self.definition, self.extras(given))?;
        Ready::new(snapshot, Arc::new(bound), own)
    }

    /// The plugins whose tools it or its sub-agents use, and so whose servers they need.
    pub fn uses(&self, snapshot: &Snapshot) -> Result<BTreeSet<String>, AgentError> {
        let bound = snapshot.bind(&self.definition, self.extras(None))?;
        let team = snapshot.team_of(&bound.agents)?;
        Ok(team.values().flat_map(|agent| &agent.uses).chain(&bound.uses).cloned().collect())
    }

    /// The agent of this name that `caller` may see. With no name, the default one, or else one that is built in.
    pub fn find(
        snapshot: &Snapshot,
        caller: &Caller,
        name: Option<&str>,
    ) -> Result<Self, LookupError> {
        let mut visible = snapshot.agents().filter(|agent| snapshot.is_agent_for(agent, caller));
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

    /// A snapshot with the plugins that it names, and those that their agents name.
    async fn load(&self, plugins: &Plugins) -> Result<Arc<Snapshot>, AgentError> {
        let own = &self.definition;
        let mut wanted: BTreeSet<_> = own
            .mentions()
            .map(str::to_owned)
            .chain(own.plugin.clone())
            .chain(self.more_plugins.clone())
            .collect();
        wanted.extend((own.plugins.is_none() && own.plugin.is_none()).then(|| LISTED.to_owned()));
        loop {
            let snapshot = plugins.having(Some(wanted.clone())).await?;
            let lists_nothing =
                self.tools.is_none() && own.tools.is_none() && self.agents.is_empty();
            // Either of these may reach any plugin.
            if (lists_nothing && own.inherits() && snapshot.config.run.auto_inherit)
                || !own.agents.is_empty()
            {
                return Ok(plugins.having(None).await?);
            }
            let known = wanted.len();
            let of_plugins = snapshot.agents().filter(|agent| agent.plugin.is_some());
            wanted.extend(of_plugins.flat_map(AgentDefinition::mentions).map(str::to_owned));
            if wanted.len() == known {
                return Ok(snapshot);
            }
        }
    }
}

impl Ready {
    /// The agent of this full name in a snapshot.
    pub fn of(snapshot: &Arc<Snapshot>, name: &str) -> Result<Self, AgentError> {
        Self::new(snapshot.clone(), snapshot.bound_agent(name)?, Vec::new())
    }

    fn new(
        snapshot: Arc<Snapshot>,
        bound: Arc<BoundAgent>,
        own: Vec<Self>,
    ) -> Result<Self, AgentError> {
        let mut models = BTreeMap::new();
        let mut model_for = |agent: &BoundAgent| {
            let name = || agent.definition.full_name();
            if !agent.tools.unserved.is_empty() {
                return Err(AgentError::Unserved(name(), agent.tools.unserved.join("; ")));
            }
            let key = agent.model.as_ref().ok_or_else(|| AgentError::NoModel(name()))?;
            if !models.contains_key(key) {
                let model = Model::new(&snapshot.config.model[key], &snapshot.web);
                models
                    .insert(key.clone(), model.map_err(|why| AgentError::Model(key.clone(), why))?);
            }
            Ok(Model::clone(&models[key]))
        };
        let model = model_for(&bound)?;
        let team = snapshot.team_of(&bound.agents)?.into_iter();
        let team = team
            .map(|(name, agent)| Ok((name, (agent.clone(), model_for(&agent)?))))
            .collect::<Result<_, AgentError>>()?;
        Ok(Self(Arc::new(Member { bound, model, snapshot, own, team: Arc::new(team) })))
    }

    /// Its full name.
    pub fn name(&self) -> String {
        self.0.bound.definition.full_name()
    }

    /// What it has, but for sub-agents that are Rust values.
    pub fn bound(&self) -> &BoundAgent {
        &self.0.bound
    }

    /// Whether its model is offered any tool, skill or sub-agent.
    pub fn has_tools(&self) -> bool {
        let BoundAgent { tools, skills_of, agents, .. } = self.bound();
        tools.entries.len() + skills_of.len() + agents.len() + self.0.own.len() > 0
    }

    /// The agents that it may hand work to, as far as `caller` may see them.
    pub(super) fn subagents(&self, caller: &Caller) -> Vec<Self> {
        let Member { bound, snapshot, own, team, .. } = &*self.0;
        let from_files = bound.agents.iter().filter_map(|name| team.get(name).cloned());
        let visible =
            from_files.filter(|(agent, _)| snapshot.is_agent_for(&agent.definition, caller));
        let member = |(bound, model)| Member {
            bound,
            model,
            snapshot: snapshot.clone(),
            own: Vec::new(),
            team: team.clone(),
        };
        visible.map(|found| Self(Arc::new(member(found)))).chain(own.clone()).collect()
    }
}

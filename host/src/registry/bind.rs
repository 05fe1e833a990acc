//! Works out what one agent has: its model, tools, skills and sub-agents.

use std::collections::{BTreeSet, HashSet};

use super::{PluginInfo, SKILL_TOOLS, Snapshot, snapshot::pick, toolkits::Unknown};
use crate::{
    plugin::{AgentDefinition, Part, Request, ToolItem},
    tool::{Collision, Entry, Options, Suggestion, Toolkit, ToolkitError, names},
};

const DEFAULT_MODEL: &str = "default";

/// Why an agent cannot work as it is defined.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// There is nothing of this kind and name. The last part gives the choices.
    #[error("there is no {0} `{1}`. {2}")]
    Unknown(&'static str, String, String),
    /// The options for the tools of this plugin, which has these tools, cannot be applied.
    #[error("for the plugin `{}`, {}{}", .0, .1, choices_unless_given(.1, .2))]
    Toolkit(String, Box<ToolkitError>, Suggestion),
    /// What follows this plugin's name is no list of names or table of options.
    #[error(
        "what follows `plugin:{0}` is not a list of tools, or a map with `only`, `except`, `rename` or `prefix`: {1}"
    )]
    BadOptions(String, String),
    /// Two tools have one name.
    #[error(transparent)]
    Collision(#[from] Collision),
    /// A tool has the name of a sub-agent's, or of one for skills.
    #[error(
        "two of the agent's tools, sub-agents and skill tools would be called `{0}`. Rename one"
    )]
    Taken(String),
    /// These agents hand work to each other in a ring.
    #[error("these agents form a cycle: {}. Take one of them out of another's `agents`", .0.join(" → "))]
    Cycle(Vec<String>),
    /// The model of this name cannot call tools.
    #[error(
        "the agent has tools, skills or sub-agents, and [model.{0}] says `tools = false`. Give it another `model`, or `tools: []` and `plugins: []`"
    )]
    NoToolCalls(String),
    /// Another file defines an agent of this name.
    #[error("another agent is called `{0}` too. Rename one of them")]
    Twin(String),
    /// The agent of this name is the default too.
    #[error("`{0}` is the default agent too. Keep `default: true` in one of them")]
    TwoDefaults(String),
}

fn choices_unless_given(error: &ToolkitError, choices: &Suggestion) -> String {
    match error {
        ToolkitError::UnknownTool { suggestion: Suggestion::Closest(_), .. } => {
            format!(" {choices}")
        }
        _ => String::new(),
    }
}

/// An agent with all that it names looked up.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BoundAgent {
    /// What it was made from.
    pub definition: AgentDefinition,
    /// The name of its `[model]` table, unless the config has none to serve it.
    pub model: Option<String>,
    /// Its tools, other than those for skills and sub-agents.
    pub tools: Toolkit,
    /// The plugins whose skills it has.
    pub skills_of: BTreeSet<String>,
    /// The full names of its sub-agents.
    pub agents: BTreeSet<String>,
    /// The plugins that it has tools of, or would have if their servers ran.
    pub uses: BTreeSet<String>,
    /// What it names that only another product has.
    pub foreign: BTreeSet<String>,
}

/// What a program adds to an agent's definition.
#[derive(Default)]
pub struct Extras {
    /// In place of the tools of its plugins.
    pub tools: Option<Toolkit>,
    /// Plugins that it gets whole, whatever it lists.
    pub plugins: Vec<String>,
    /// The names of sub-agents that no snapshot has.
    pub agents: Vec<String>,
}

struct Binder<'a> {
    snapshot: &'a Snapshot,
    agent: BoundAgent,
    /// The plugins that it gets whole.
    whole: Vec<&'a PluginInfo>,
    /// Whether it lists tools of its own, in place of those of the plugins that it gets whole.
    has_own_tools: bool,
}

impl Snapshot {
    pub(crate) fn bind(
        &self,
        definition: &AgentDefinition,
        extras: Extras,
    ) -> Result<BoundAgent, BindError> {
        let models = &self.config.model;
        let model = definition
            .model
            .as_deref()
            .into_iter()
            .chain([DEFAULT_MODEL])
            .find(|name| models.contains_key(*name));
        let mut foreign: BTreeSet<_> =
            definition.unused.iter().map(|key| format!("their own `{key}`")).collect();
        foreign.extend(
            definition
                .model
                .iter()
                .filter(|name| !models.contains_key(*name))
                .map(|name| format!("the model `{name}`")),
        );
        let mut binder = Binder {
            snapshot: self,
            whole: self.whole_plugins(definition)?,
            has_own_tools: extras.tools.is_some()
                || definition.tools.as_ref().is_some_and(Vec::is_empty),
            agent: BoundAgent {
                definition: definition.clone(),
                model: model.map(str::to_owned),
                tools: extras.tools.unwrap_or_default(),
                skills_of: BTreeSet::new(),
                agents: BTreeSet::new(),
                uses: BTreeSet::new(),
                foreign,
            },
        };
        definition.tools.iter().flatten().try_for_each(|item| binder.add_item(item))?;
        definition.agents.iter().try_for_each(|name| binder.add_agent(name))?;
        let lists_nothing =
            !binder.has_own_tools && binder.agent.agents.is_empty() && extras.agents.is_empty();
        for plugin in binder.whole.clone() {
            binder.add_whole(plugin, !binder.has_own_tools)?;
        }
        extras.plugins.iter().try_for_each(|name| binder.add_whole(self.plugin(name)?, true))?;
        if lists_nothing && definition.inherits() && self.config.run.auto_inherit {
            let marked =
                self.index.entries().iter().filter(|entry| entry.definition().auto_inherit);
            binder.add(Toolkit { entries: marked.cloned().collect(), ..Toolkit::default() })?;
        }
        self.check_agent(&binder.agent, &extras.agents)?;
        Ok(binder.agent)
    }

    /// Checks that an agent's tools can be told apart and called, with these further sub-agents.
    fn check_agent(&self, agent: &BoundAgent, more: &[String]) -> Result<(), BindError> {
        let agents = agent.agents.iter().chain(more);
        let skills =
            SKILL_TOOLS.into_iter().filter(|_| !agent.skills_of.is_empty()).map(str::to_owned);
        let tools = agent.tools.entries.iter().map(|entry| entry.wire_name().to_owned());
        let mut taken = HashSet::new();
        let mut all =
            agents.map(|name| names::wire_name(&names::agent_key(name))).chain(skills).chain(tools);
        if let Some(twin) = all.find(|name| !taken.insert(name.clone())) {
            return Err(BindError::Taken(twin));
        }
        let has_tools = !taken.is_empty() || !agent.tools.unserved.is_empty();
        match &agent.model {
            Some(model) if has_tools && !self.config.model[model].tools => {
                Err(BindError::NoToolCalls(model.clone()))
            }
            _ => Ok(()),
        }
    }

    fn whole_plugins(&self, agent: &AgentDefinition) -> Result<Vec<&PluginInfo>, BindError> {
        if agent.plugins.is_none() && agent.plugin.is_none() {
            let has_a_list = self.config.plugins.is_some();
            return Ok(self
                .plugins
                .iter()
                .filter(|plugin| has_a_list && plugin.is_listed)
                .collect());
        }
        agent
            .plugin
            .iter()
            .chain(agent.plugins.iter().flatten())
            .map(|name| self.plugin(name))
            .collect()
    }
}

impl Binder<'_> {
    fn add(&mut self, tools: Toolkit) -> Result<(), BindError> {
        self.agent.tools = std::mem::take(&mut self.agent.tools).merge(tools)?;
        Ok(())
    }

    fn add_chosen(&mut self, plugin: &PluginInfo, options: &Options) -> Result<(), BindError> {
        let tools = self.snapshot.toolkit(plugin, options)?;
        if !(tools.entries.is_empty() && tools.unserved.is_empty()) {
            self.agent.uses.insert(plugin.name.clone());
        }
        self.add(tools)
    }

    fn add_whole(&mut self, plugin: &PluginInfo, with_tools: bool) -> Result<(), BindError> {
        if !plugin.contents.skills.is_empty() {
            self.agent.skills_of.insert(plugin.name.clone());
        }
        // A plugin's agents would otherwise each have all the others.
        if self.agent.definition.plugin.as_ref() != Some(&plugin.name) {
            self.agent.agents.extend(plugin.contents.agents.iter().map(AgentDefinition::full_name));
        }
        if with_tools { self.add_chosen(plugin, &Options::default()) } else { Ok(()) }
    }

    fn add_item(&mut self, item: &ToolItem) -> Result<(), BindError> {
        let is_ours = match item.request() {
            Request::Plugin(name, options) => {
                let options = options
                    .map_err(|error| BindError::BadOptions(name.to_owned(), error.to_string()))?;
                self.has_own_tools = true;
                self.add_chosen(self.snapshot.plugin(name)?, &options).map(|()| true)?
            }
            Request::Server(server, tool) => self.add_server(server, tool)?,
            // Other products have agents of their own, too.
            Request::Agents(names) => {
                names.iter().filter(|name| self.add_agent(name).is_err()).count() == 0
            }
            Request::Everything => true,
            Request::Other => false,
        };
        self.agent.foreign.extend((!is_ours).then(|| format!("`{}`", item.name)));
        Ok(())
    }

    /// Whether there is such a server: in a plugin that the agent has, or of the user's own.
    fn add_server(&mut self, server: &str, tool: Option<&str>) -> Result<bool, BindError> {
        let snapshot = self.snapshot;
        let in_plugin = self.whole.iter().find_map(|&plugin| {
            // Claude Code spells a plugin's server this way.
            let is_meant =
                |name: &str| name == server || format!("plugin_{}_{name}", plugin.name) == server;
            let found = plugin.contents.servers.iter().find(|declared| is_meant(&declared.name))?;
            Some((plugin, format!("{}.", found.name)))
        });
        let own = || {
            Some((snapshot.plugin(server).ok()?, String::new()))
                .filter(|_| snapshot.config.mcp.contains_key(server))
        };
        let Some((plugin, prefix)) = in_plugin.or_else(own) else { return Ok(false) };
        let names: Vec<_> = match tool {
            Some(tool) => vec![format!("{prefix}{tool}")],
            None => {
                let known = snapshot
                    .entries_of(plugin)
                    .map(Entry::definition)
                    .map(|tool| tool.name.clone());
                let unknown = plugin.unknown.iter().map(|Unknown { prefix, .. }| prefix.clone());
                known.chain(unknown).filter(|name| name.starts_with(&prefix)).collect()
            }
        };
        self.has_own_tools = true;
        self.add_chosen(plugin, &Options::only(names)).map(|()| true)
    }

    fn add_agent(&mut self, name: &str) -> Result<(), BindError> {
        let (snapshot, own) = (self.snapshot, &self.agent.definition);
        let is_sibling =
            |other: &&AgentDefinition| other.plugin == own.plugin && other.name != own.name;
        if name == "*" {
            self.agent
                .agents
                .extend(snapshot.agents().filter(is_sibling).map(AgentDefinition::full_name));
            return Ok(());
        }
        let near = snapshot
            .agents()
            .filter(is_sibling)
            .find(|other| other.name == name || other.label.as_deref() == Some(name));
        let far =
            || pick("agent", name, snapshot.agents().map(|agent| (agent.full_name(), agent))).ok();
        match near.or_else(far) {
            Some(found) => _ = self.agent.agents.insert(found.full_name()),
            None if self.is_switched_off(name) => {}
            None => {
                let all: Vec<_> = snapshot.agents().map(AgentDefinition::full_name).collect();
                let choices = Suggestion::with_choices(name, all.iter().map(String::as_str));
                return Err(BindError::Unknown("agent", name.to_owned(), choices));
            }
        }
        Ok(())
    }

    fn is_switched_off(&self, agent: &str) -> bool {
        let (plugin, name) = agent
            .split_once(':')
            .map_or((self.agent.definition.plugin.as_deref(), agent), |(plugin, name)| {
                (Some(plugin), name)
            });
        let plugin = plugin.and_then(|plugin| self.snapshot.plugin(plugin).ok());
        plugin.is_some_and(|plugin| {
            plugin.contents.off.iter().any(|off| off.covers(Part::Agents, name))
        })
    }
}

//! An agent as a Rust value.

use std::{fmt, sync::Arc};

use super::{AgentError, Catalog};
use crate::{plugin::AgentDefinition, tool::Toolkit};

pub(super) type Chooser = Arc<dyn Fn(&Catalog) -> Result<Toolkit, AgentError> + Send + Sync>;

/// Instructions for a model, and what it may use.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(super) definition: AgentDefinition,
    pub(super) tools: Option<Chooser>,
    pub(super) agents: Vec<Agent>,
    pub(super) more_plugins: Vec<String>,
}

impl Agent {
    /// An agent with these instructions. It gets the plugins that the config lists, if it lists any.
    pub fn new(instructions: impl Into<String>) -> Self {
        AgentDefinition::new("assistant", instructions).into()
    }

    /// Sets when another agent should hand work to this one.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.description = description.into();
        self
    }

    /// Runs it on `[model.NAME]`, and not on the default.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.definition.model = Some(name.into());
        self
    }

    /// Gives it the whole of these plugins, in place of those that the config lists.
    pub fn plugins(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.definition.plugins = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Gives it the whole of one more plugin, whatever else it lists.
    pub fn with_plugin(mut self, name: impl Into<String>) -> Self {
        self.more_plugins.push(name.into());
        self
    }

    /// Chooses its tools, in place of those of its plugins. `choose` runs once, at set-up.
    pub fn tools(
        self,
        choose: impl Fn(&Catalog) -> Result<Toolkit, AgentError> + Send + Sync + 'static,
    ) -> Self {
        Self { tools: Some(Arc::new(choose)), ..self }
    }

    /// Gives it just these tools, which may be none.
    pub fn toolkit(self, tools: Toolkit) -> Self {
        self.tools(move |_| Ok(tools.clone()))
    }

    /// Lets it hand work to `agent`, through the tool `agent-NAME`.
    pub fn agent(mut self, name: impl Into<String>, mut agent: Self) -> Self {
        agent.definition.name = name.into();
        self.agents.push(agent);
        self
    }

    /// Sets how often its model is asked in one run. The default is 10.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.definition.max_steps = steps;
        self
    }

    /// Sets how long each of its model's replies may be. The default is 4,096.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.definition.max_tokens = tokens;
        self
    }
}

/// An agent from a file, such as one that [`Snapshot::agent`](crate::registry::Snapshot::agent) finds.
impl From<AgentDefinition> for Agent {
    fn from(definition: AgentDefinition) -> Self {
        Self { definition, tools: None, agents: Vec::new(), more_plugins: Vec::new() }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Agent").field(&self.definition).field(&self.agents).finish()
    }
}

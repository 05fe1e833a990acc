//! The builder for agents that are defined in Rust.

use std::{fmt, sync::Arc};

use super::{AgentError, Catalog};
use crate::{plugin::AgentDefinition, tool::Toolkit};

pub(super) type ToolChooser = Arc<dyn Fn(&Catalog) -> Result<Toolkit, AgentError> + Send + Sync>;

/// Instructions for a model, with the tools and sub-agents that it may use.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    pub(super) definition: AgentDefinition,
    pub(super) tools: Option<ToolChooser>,
    pub(super) agents: Vec<Agent>,
    pub(super) more_plugins: Vec<String>,
}

impl Agent {
    /// Creates an agent with these instructions. By default it gets the plugins that the config
    /// lists, if any.
    pub fn new(instructions: impl Into<String>) -> Self {
        AgentDefinition::new("assistant", instructions).into()
    }

    /// Sets the description, which tells other agents when to delegate to this one.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.definition.description = description.into();
        self
    }

    /// Uses the config's `[model.NAME]` instead of the default model.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.definition.model = Some(name.into());
        self
    }

    /// Gives the agent everything in these plugins, instead of the plugins that the config lists.
    pub fn plugins(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.definition.plugins = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Gives the agent everything in one more plugin, on top of what it already has.
    pub fn with_plugin(mut self, name: impl Into<String>) -> Self {
        self.more_plugins.push(name.into());
        self
    }

    /// Replaces the tools from the agent's plugins with the result of `choose`, which runs once, in
    /// [`prepare`](Self::prepare).
    pub fn tools(
        self,
        choose: impl Fn(&Catalog) -> Result<Toolkit, AgentError> + Send + Sync + 'static,
    ) -> Self {
        Self { tools: Some(Arc::new(choose)), ..self }
    }

    /// Gives the agent exactly these tools. The toolkit may be empty.
    pub fn toolkit(self, tools: Toolkit) -> Self {
        self.tools(move |_| Ok(tools.clone()))
    }

    /// Adds `agent` as a sub-agent, which is called through the tool `agent-NAME`.
    pub fn agent(mut self, name: impl Into<String>, mut agent: Self) -> Self {
        agent.definition.name = name.into();
        self.agents.push(agent);
        self
    }

    /// Sets the maximum number of model requests in one run. The default is 10.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.definition.max_steps = steps;
        self
    }

    /// Sets the maximum number of tokens in each reply. The default is 4,096.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.definition.max_tokens = tokens;
        self
    }
}

/// Wraps an agent from a file, such as the result of
/// [`Snapshot::agent`](crate::registry::Snapshot::agent).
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

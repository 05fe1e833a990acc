//! An agent with everything that it names looked up, and what can go wrong in that.

use std::collections::BTreeSet;

use crate::{
    plugin::AgentDefinition,
    tool::{Collision, Index, Suggestion, Toolkit, ToolkitError},
};

/// Why an agent cannot work as it is defined.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum BindError {
    /// There is nothing of this kind and name. The last part gives the choices.
    #[error("there is no {0} `{1}`. {2}")]
    Unknown(&'static str, String, String),
    /// The plugin of this name stays out, for this reason.
    #[error("the agent cannot run while the plugin `{0}` stays out, because {1}")]
    Unavailable(String, String),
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
#[derive(Debug)]
pub struct BoundAgent {
    /// What it was made from.
    pub definition: AgentDefinition,
    /// The name of its `[model]` table, unless the config has none to serve it.
    pub model: Option<String>,
    /// Its tools, other than those for skills and sub-agents.
    pub tools: Index,
    /// For each server that it needs and cannot have, a sentence that says why.
    pub unserved: Vec<String>,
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

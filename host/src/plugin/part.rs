//! The kinds of part that a plugin can have.

use std::fmt;

/// A kind of plugin part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Part {
    /// The Wasm components.
    Tools,
    /// The skills.
    Skills,
    /// The commands.
    Commands,
    /// The agents.
    Agents,
    /// The MCP servers.
    Mcp,
}

impl Part {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Tools, Self::Skills, Self::Commands, Self::Agents, Self::Mcp];

    /// The config key of the switch for this kind of part.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Skills => "skills",
            Self::Commands => "commands",
            Self::Agents => "agents",
            Self::Mcp => "mcp",
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())
    }
}

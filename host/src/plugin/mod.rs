//! Plugin folders, as plain data: manifests, skills, commands, agents and MCP declarations.
//! Nothing here runs anything.

mod agents;
mod commands;
mod fault;
mod frontmatter;
mod manifest;
pub(crate) mod masked;
mod reader;
mod servers;
mod skill_files;
mod skills;
mod switches;
mod tool_items;

use std::path::PathBuf;

pub use agents::AgentDefinition;
pub(crate) use agents::{agent_files, project_agents};
pub use commands::Command;
pub use fault::{Fault, Finding};
pub(crate) use manifest::Manifest;
pub(crate) use reader::{DATA_VARIABLES, ROOT_VARIABLES, Reader};
pub use servers::{Declaration, DeclaredServer, Transport};
pub(crate) use servers::{Piece, pieces};
pub use skill_files::SkillFileError;
pub use skills::Skill;
pub use switches::{Off, Part, Switch, Switches};
pub(crate) use tool_items::Request;
pub use tool_items::ToolItem;

/// The parts of a plugin that are switched on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Contents {
    /// Its components.
    pub components: Vec<PathBuf>,
    /// Its skills.
    pub skills: Vec<Skill>,
    /// Its commands.
    pub commands: Vec<Command>,
    /// Its agents.
    pub agents: Vec<AgentDefinition>,
    /// Its MCP servers.
    pub servers: Vec<DeclaredServer>,
    /// What is switched off.
    pub off: Vec<Off>,
    /// The kinds of part that it ships and Toolcrib does not run, such as `hooks`.
    pub not_run: Vec<&'static str>,
}

impl Contents {
    /// Whether there is nothing at all, on or off.
    pub fn is_empty(&self) -> bool {
        let Self { components, skills, commands, agents, servers, off, not_run } = self;
        components.len()
            + skills.len()
            + commands.len()
            + agents.len()
            + servers.len()
            + off.len()
            + not_run.len()
            == 0
    }
}

impl Reader<'_> {
    /// Reads each part that `switches` leaves on. A kind of part that is off is not even looked at.
    pub fn contents(&mut self, manifest: &Manifest, switches: &Switches) -> Contents {
        let mut contents = Contents::default();
        for part in Part::ALL {
            let mut chooser = switches.chooser(part);
            match part {
                _ if chooser.is_off() => {}
                Part::Tools => contents.components = self.components(&mut chooser),
                Part::Skills => contents.skills = self.skills(manifest, &mut chooser),
                Part::Commands => contents.commands = self.commands(manifest, &mut chooser),
                Part::Agents => contents.agents = self.agents(manifest, &mut chooser),
                Part::Mcp => contents.servers = self.servers(manifest, &mut chooser),
            }
            self.findings.extend(chooser.finish(&mut contents.off));
        }
        contents.not_run = self.not_run(manifest);
        contents
    }
}

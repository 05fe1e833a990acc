//! The result of one load.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use super::{BoundAgent, Problem, toolkits::Unknown};
use crate::{
    audit::AuditLog,
    config::Config,
    grant::{Grants, Need},
    plugin::{AgentDefinition, Command, Contents, Skill},
    tool::{Caller, Index, Suggestion},
    web::Clients,
};

/// Everything that one load found. It never changes.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// Every tool.
    pub index: Index,
    /// Every plugin, and every server of the user's own, in the order of the names.
    pub plugins: Vec<PluginInfo>,
    /// What the user should know, though it stopped nothing.
    pub warnings: Vec<Problem>,
    /// The config that it was made from.
    pub config: Arc<Config>,
    /// The project's own agents.
    pub own_agents: Arc<[AgentDefinition]>,
    /// Every agent with its tools, by its full name, unless only some plugins were loaded.
    pub(super) bound: BTreeMap<String, Arc<BoundAgent>>,
    pub(super) passed_over: Vec<String>,
    #[cfg_attr(not(feature = "agent"), expect(dead_code, reason = "only models use it from here"))]
    pub(crate) web: Arc<Clients>,
    /// Who may see each plugin that has a list, whether or not it is loaded.
    pub(super) users: BTreeMap<String, Arc<[String]>>,
    pub(super) audit: Option<Arc<AuditLog>>,
}

/// What one plugin brings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its name.
    pub name: String,
    /// The name of its table in the config. It differs from `name` where only a manifest gives that.
    pub granted_as: String,
    /// Its file or folder, if it has one.
    pub root: Option<PathBuf>,
    /// Its own version.
    pub version: String,
    /// What it says it is for.
    pub description: String,
    /// The keys of its tools.
    pub tools: Vec<String>,
    /// The local names of the tools that the config leaves out.
    pub left_out: Vec<String>,
    /// Its other parts.
    pub contents: Arc<Contents>,
    /// What it asks for.
    pub needs: Vec<Need>,
    /// What it was given.
    pub grants: Grants,
    /// The named callers who see it, if not all do.
    pub users: Option<Arc<[String]>>,
    pub(super) unknown: Vec<Unknown>,
    /// Whether the user named it, as against its merely lying in the plugin folder.
    pub(super) is_listed: bool,
}

/// A name that matches no skill, command or agent, or several.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// Nothing of this kind has this name.
    #[error("there is no {0} `{1}`. {2}")]
    Unknown(&'static str, String, Suggestion),
    /// Several plugins have something of this name.
    #[error("`{}` could be any of `{}`. Write one of those", .0, .1.join("`, `"))]
    Ambiguous(String, Vec<String>),
}

impl Snapshot {
    /// The skill `plugin:name`. The bare name will do where only one plugin has it.
    pub fn skill(&self, name: &str) -> Result<&Skill, LookupError> {
        self.find("skill", name, |contents| &contents.skills, |skill| &skill.name)
    }

    /// The command of this name, as for [`skill`](Self::skill).
    pub fn command(&self, name: &str) -> Result<&Command, LookupError> {
        self.find("command", name, |contents| &contents.commands, |command| &command.name)
    }

    /// The agent of this name, as for [`skill`](Self::skill).
    pub fn agent(&self, name: &str) -> Result<&AgentDefinition, LookupError> {
        pick("agent", name, self.agents().map(|agent| (agent.full_name(), agent)))
    }

    /// Every agent: the project's own, and then the plugins'.
    pub fn agents(&self) -> impl Iterator<Item = &AgentDefinition> {
        self.own_agents.iter().chain(self.plugins.iter().flat_map(|plugin| &plugin.contents.agents))
    }

    /// Whether `caller` may see and run an agent.
    pub fn is_agent_for(&self, agent: &AgentDefinition, caller: &Caller) -> bool {
        caller.is_among(
            agent.plugin.as_ref().and_then(|plugin| self.users.get(plugin)).map(|users| &**users),
        )
    }

    /// The plugins that `caller` may see.
    pub fn plugins_for(&self, caller: &Caller) -> impl Iterator<Item = &PluginInfo> {
        self.plugins.iter().filter(move |plugin| caller.is_among(plugin.users.as_deref()))
    }

    /// The warnings that say nothing of a plugin which is hidden from `caller`.
    pub fn warnings_for(&self, caller: &Caller) -> impl Iterator<Item = &Problem> {
        let is_hidden = move |name: &String| {
            self.users.get(name).is_some_and(|users| !caller.is_among(Some(users)))
        };
        self.warnings.iter().filter(move |warning| !warning.plugin.as_ref().is_some_and(is_hidden))
    }

    fn find<T>(
        &self,
        kind: &'static str,
        name: &str,
        parts: fn(&Contents) -> &Vec<T>,
        name_of: fn(&T) -> &String,
    ) -> Result<&T, LookupError> {
        let all = self.plugins.iter().flat_map(|plugin| {
            parts(&plugin.contents).iter().map(|part| (plugin.full_name(name_of(part)), part))
        });
        pick(kind, name, all)
    }
}

/// The one of `all` whose full name is `name`, or else whose name within its plugin is.
pub fn pick<T>(
    kind: &'static str,
    name: &str,
    all: impl IntoIterator<Item = (String, T)>,
) -> Result<T, LookupError> {
    let mut all: Vec<_> = all.into_iter().collect();
    let is_exact = all.iter().any(|(full, _)| full == name);
    let is_meant = |full: &str| match full.split_once(':') {
        Some((_, bare)) if !is_exact => bare == name,
        _ => full == name,
    };
    let mut matches: Vec<_> = all.extract_if(.., |(full, _)| is_meant(full)).collect();
    if matches.len() > 1 {
        return Err(LookupError::Ambiguous(
            name.to_owned(),
            matches.into_iter().map(|(full, _)| full).collect(),
        ));
    }
    matches.pop().map(|(_, only)| only).ok_or_else(|| {
        let suggestion = Suggestion::new(name, all.iter().map(|(full, _)| full.as_str()));
        LookupError::Unknown(kind, name.to_owned(), suggestion)
    })
}

impl PluginInfo {
    /// `plugin:name`, for one of its skills, commands or agents.
    pub fn full_name(&self, name: &str) -> String {
        format!("{}:{name}", self.name)
    }
}

//! What the resolver found. With the tools that its servers have just now, it makes a snapshot.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Builder, Cause, LoadError, PluginInfo, Problem, SKILL_TOOLS, Severity, Snapshot,
    toolkits::{Unknown, Why},
    unit::Table,
};
use crate::{
    audit::AuditLog,
    config::{Config, PluginConfig},
    plugin::{AgentDefinition, Part},
    sandbox::Sandbox,
    tool::{Caller, Index, Limits, Recorder, Share, Tool, Toolkit, ToolkitError},
    upstream::Server,
};

pub struct Plan {
    pub config: Arc<Config>,
    pub plugins: Vec<Planned>,
    pub problems: Vec<Problem>,
    pub sandbox: Option<Arc<Sandbox>>,
    pub audit: Option<Arc<AuditLog>>,
    pub users: BTreeMap<String, Arc<[String]>>,
    /// The project's own agents.
    pub agents: Arc<[AgentDefinition]>,
    /// The names of the plugins that were found and not wanted.
    pub passed_over: Vec<String>,
    recorders: Vec<Arc<dyn Recorder>>,
    /// Whether it has every plugin, so that what agents name can be checked.
    is_whole: bool,
    is_for_paths_alone: bool,
}

pub struct Planned {
    pub info: PluginInfo,
    pub table: Table,
    pub options: PluginConfig,
    pub limits: Limits,
    pub share: Arc<Share>,
    /// Those of its components.
    pub tools: Vec<Tool>,
    pub servers: Vec<Arc<Server>>,
}

impl Plan {
    pub fn new(builder: &Builder) -> Self {
        Self {
            config: Arc::new(builder.config.clone()),
            plugins: Vec::new(),
            problems: Vec::new(),
            sandbox: None,
            audit: None,
            users: BTreeMap::new(),
            agents: Arc::default(),
            passed_over: Vec::new(),
            is_whole: builder.only_for.is_none() && builder.only_plugins.is_none(),
            is_for_paths_alone: builder.is_for_paths_alone,
            recorders: builder.recorders.clone(),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.plugins.iter().flat_map(|plugin| &plugin.servers)
    }

    /// Starts the servers of the plugins that are `wanted`, and waits until each has given its tools or has failed to.
    pub async fn connect(&self, wanted: impl Fn(&str) -> bool) {
        let plugins = self.plugins.iter().filter(|plugin| wanted(&plugin.info.name));
        let servers: Vec<_> = plugins.flat_map(|plugin| &plugin.servers).collect();
        servers.iter().for_each(|server| server.start());
        for server in servers {
            server.first_answer().await;
        }
    }

    pub fn snapshot(&self) -> Result<Snapshot, LoadError> {
        let (mut problems, mut plugins, mut entries) =
            (self.problems.clone(), Vec::new(), Vec::new());
        for plugin in &self.plugins {
            let name = &plugin.info.name;
            let down = plugin.servers.iter().filter_map(|server| {
                Some(Cause::Down(server.name().to_owned(), server.trouble()?))
            });
            problems.extend(down.map(|cause| Problem::warning(cause).of(name)));
            let (tools, unknown) = plugin.tools_now();
            match plugin.toolkit(tools, &unknown) {
                Ok(toolkit) => {
                    let tools =
                        toolkit.entries.iter().map(|entry| entry.key().to_owned()).collect();
                    plugins.push(PluginInfo {
                        tools,
                        left_out: toolkit.left_out,
                        unknown,
                        ..plugin.info.clone()
                    });
                    let heading = plugin.table.heading();
                    entries.extend(toolkit.entries.into_iter().map(|entry| {
                        entry.set_under(heading.clone()).only_for(plugin.info.users.clone())
                    }));
                }
                Err(errors) => problems.extend(errors.into_iter().map(|error| {
                    let option = error.option();
                    Problem::error(error).of(name).in_table(&self.config, &plugin.table, &[option])
                })),
            }
        }
        let mut index = Index::new(entries).unwrap_or_else(|collisions| {
            problems.extend(
                collisions
                    .into_iter()
                    .map(|collision| Problem::error(collision.clone()).of(&collision.plugin)),
            );
            Index::default()
        });
        let audit = self.audit.clone().map(|audit| audit as Arc<dyn Recorder>);
        index = self.recorders.iter().cloned().chain(audit).fold(index, Index::with_recorder);
        if plugins.iter().any(|plugin| !plugin.contents.skills.is_empty()) {
            let taken = SKILL_TOOLS.iter().filter_map(|name| index.find(&Caller::default(), name));
            problems.extend(taken.map(|entry| {
                Problem::error(Cause::Reserved(entry.key().to_owned())).of(entry.plugin())
            }));
        }
        let mut snapshot = Snapshot {
            index,
            plugins,
            warnings: Vec::new(),
            config: self.config.clone(),
            own_agents: self.agents.clone(),
            bound: BTreeMap::new(),
            passed_over: self.passed_over.clone(),
            users: self.users.clone(),
            audit: self.audit.clone(),
            web: self.sandbox.as_ref().map(|sandbox| sandbox.clients().clone()).unwrap_or_default(),
        };
        let has_errors = |problems: &[Problem]| {
            problems.iter().any(|problem| problem.severity == Severity::Error)
        };
        // An agent that names a plugin which did not load has made no mistake of its own.
        if self.is_whole && !has_errors(&problems) {
            problems.extend(snapshot.bind_agents(self.is_for_paths_alone));
        }
        if has_errors(&problems) {
            return Err(LoadError { problems, plugins: snapshot.plugins });
        }
        Ok(Snapshot { warnings: problems, ..snapshot })
    }
}

impl Planned {
    /// What goes before the local names of a server's tools.
    fn prefix(&self, server: &str) -> String {
        if matches!(self.table, Table::Server(_)) { String::new() } else { format!("{server}.") }
    }

    /// The tools that it has just now, and the parts whose tools cannot be known.
    fn tools_now(&self) -> (Vec<Tool>, Vec<Unknown>) {
        let (mut tools, mut unknown) = (self.tools.clone(), Vec::new());
        for declared in &self.info.contents.servers {
            let (name, prefix) = (declared.name.clone(), self.prefix(&declared.name));
            let server = self.servers.iter().find(|server| server.name() == name);
            match server.and_then(|server| server.tools(&prefix, self.limits, self.share.clone())) {
                Some(given) => tools.extend(given),
                None if server.is_none_or(|server| server.trouble().is_some()) => {
                    unknown.push(Unknown { prefix, why: Why::Down(name) })
                }
                None => unknown.push(Unknown { prefix, why: Why::NotStarted(name) }),
            }
        }
        let off = self.info.contents.off.iter().filter_map(|off| match (off.part, &off.name) {
            (Part::Mcp, Some(server)) => Some(self.prefix(server)),
            (Part::Mcp | Part::Tools, _) => Some(String::new()),
            _ => None,
        });
        unknown.extend(off.map(|prefix| Unknown { prefix, why: Why::Off }));
        (tools, unknown)
    }

    /// Applies the plugin's table to its tools.
    fn toolkit(
        &self,
        mut tools: Vec<Tool>,
        unknown: &[Unknown],
    ) -> Result<Toolkit, Vec<ToolkitError>> {
        let PluginConfig { descriptions, effects, .. } = &self.options;
        let can_be_checked = |name: &str| {
            tools.iter().any(|tool| tool.definition.name == name)
                || !unknown.iter().any(|part| name.starts_with(&part.prefix))
        };
        let mut options = self.options.options();
        options.keep_names(can_be_checked);
        let mut errors = ToolkitError::for_unknown(
            "descriptions",
            descriptions.keys().filter(|name| can_be_checked(name)),
            &tools,
        );
        errors.extend(ToolkitError::for_unknown(
            "effects",
            effects.keys().filter(|name| can_be_checked(name)),
            &tools,
        ));
        for tool in &mut tools {
            if let Some(description) = descriptions.get(&tool.definition.name) {
                Arc::make_mut(&mut tool.definition).description.clone_from(description);
            }
            if let Some(&effect) = effects.get(&tool.definition.name) {
                Arc::make_mut(&mut tool.definition).effect = effect;
            }
        }
        match Toolkit::new(&self.info.name, &tools, &options) {
            Ok(toolkit) if errors.is_empty() => Ok(toolkit),
            other => Err(other.err().into_iter().flatten().chain(errors).collect()),
        }
    }
}

//! What the resolver found. With the tools that its servers have just now, it makes a snapshot.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Builder, Cause, LoadError, PluginInfo, Problem, SKILL_TOOLS, Severity, Snapshot, unit::Table,
};
use crate::{
    audit::AuditLog,
    config::{Config, PluginConfig},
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
    recorders: Vec<Arc<dyn Recorder>>,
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
            recorders: builder.recorders.clone(),
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.plugins.iter().flat_map(|plugin| &plugin.servers)
    }

    /// Starts every server, and waits until each has given its tools or has failed to.
    pub async fn connect(&self) {
        self.servers().for_each(|server| server.start());
        for server in self.servers() {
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
            match plugin.toolkit() {
                Ok(toolkit) => {
                    let tools =
                        toolkit.entries.iter().map(|entry| entry.key().to_owned()).collect();
                    plugins.push(PluginInfo {
                        tools,
                        left_out: toolkit.left_out,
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
        if problems.iter().any(|problem| problem.severity == Severity::Error) {
            return Err(LoadError { problems, plugins });
        }
        Ok(Snapshot {
            index,
            plugins,
            warnings: problems,
            config: self.config.clone(),
            users: self.users.clone(),
            audit: self.audit.clone(),
        })
    }
}

impl Planned {
    /// Applies the plugin's table to the tools that it has just now.
    fn toolkit(&self) -> Result<Toolkit, Vec<ToolkitError>> {
        let prefix = |server: &str| {
            if matches!(self.table, Table::Server(_)) {
                String::new()
            } else {
                format!("{server}.")
            }
        };
        let (mut tools, mut heard) = (self.tools.clone(), Vec::new());
        for server in &self.servers {
            if let Some(given) =
                server.tools(&prefix(server.name()), self.limits, self.share.clone())
            {
                tools.extend(given);
                heard.push(server.name());
            }
        }
        // A name cannot be checked against a part that is off, or a server that has not answered.
        let contents = &self.info.contents;
        let unheard = contents
            .servers
            .iter()
            .filter(|server| !heard.contains(&&*server.name))
            .map(|server| prefix(&server.name));
        let off =
            contents.off.iter().filter_map(|off| match off.split_once(':').unwrap_or((off, "")) {
                ("mcp", server) if !server.is_empty() => Some(prefix(server)),
                ("mcp" | "tools", _) => Some(String::new()),
                _ => None,
            });
        let unknowable: Vec<_> = unheard.chain(off).collect();
        let mut table = self.options.clone();
        table.keep_names(|name| {
            tools.iter().any(|tool| tool.definition.name == name)
                || !unknowable.iter().any(|start| name.starts_with(start))
        });

        let mut errors =
            ToolkitError::for_unknown("descriptions", table.descriptions.keys(), &tools);
        errors.extend(ToolkitError::for_unknown("effects", table.effects.keys(), &tools));
        for tool in &mut tools {
            if let Some(description) = table.descriptions.get(&tool.definition.name) {
                Arc::make_mut(&mut tool.definition).description.clone_from(description);
            }
            if let Some(&effect) = table.effects.get(&tool.definition.name) {
                Arc::make_mut(&mut tool.definition).effect = effect;
            }
        }
        match Toolkit::new(&self.info.name, &tools, &table.options()) {
            Ok(toolkit) if errors.is_empty() => Ok(toolkit),
            other => Err(other.err().into_iter().flatten().chain(errors).collect()),
        }
    }
}

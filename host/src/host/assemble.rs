//! Makes a snapshot from a plan: applies each plugin's table to its tools, and indexes them.
//!
//! A plan is first checked without its servers' tools, and only errors in that check fail a load.
//! Later snapshots include the servers' tools, and report every problem as a warning.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::snapshot::{Snapshot, UnlistedReason, UnlistedTools};
use crate::{
    config::PluginConfig,
    load::{Cause, LoadError, LoadedPlugin, Plan, PluginInfo, Problem, Selection},
    plugin::Part,
    tool::{Entry, Index, Recorder, Tool, Toolkit, ToolkitError, names},
    upstream::{ServerStatus, Upstream},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum ServerTools {
    Ignored,
    Included,
}

impl Snapshot {
    /// Builds a snapshot without the servers' tools. Fails if there is any error.
    pub(super) fn check(plan: Plan) -> Result<Self, LoadError> {
        let snapshot = Self::with_problems(Arc::new(plan), ServerTools::Ignored);
        if snapshot.warnings.iter().any(Problem::is_error) {
            return Err(LoadError { problems: snapshot.warnings, plugins: snapshot.plugins });
        }
        Ok(snapshot)
    }

    /// A snapshot of a plan that has passed its check, with the tools that its servers have now.
    pub(super) fn assemble(plan: Arc<Plan>) -> Self {
        let snapshot = Self::with_problems(plan, ServerTools::Included);
        let warnings = snapshot.warnings.into_iter().map(Problem::into_warning).collect();
        Self { warnings, ..snapshot }
    }

    pub(super) fn reassemble(&self) -> Self {
        Self::assemble(self.plan.clone())
    }

    /// The returned snapshot's `warnings` also holds the errors.
    fn with_problems(plan: Arc<Plan>, servers: ServerTools) -> Self {
        let audit = plan.audit.clone().map(|audit| audit as Arc<dyn Recorder>);
        let mut snapshot = Self {
            index: Index::default(),
            plugins: Vec::new(),
            warnings: plan.problems.clone(),
            config: plan.config.clone(),
            recorders: plan.request.recorders.iter().cloned().chain(audit).collect(),
            unlisted: BTreeMap::new(),
            bound: BTreeMap::new(),
            plan: plan.clone(),
        };
        let mut candidates = Vec::new();
        for plugin in plan.plugins.iter().filter(|plugin| plugin.exclusion.is_none()) {
            let position = snapshot.plugins.len();
            let entries = snapshot.add_plugin(plugin, servers).into_iter();
            candidates.extend(entries.map(|entry| (position, plugin, entry)));
        }
        snapshot.fill_index(candidates);

        let is_whole = matches!(plan.request.selection, Selection::Everything | Selection::Given);
        // After a load error, skip the agents: a missing plugin would cause follow-on errors.
        let may_lack_plugins =
            servers == ServerTools::Ignored && snapshot.warnings.iter().any(Problem::is_error);
        if is_whole && !may_lack_plugins {
            let problems = snapshot.bind_agents();
            snapshot.warnings.extend(problems);
        }
        snapshot
    }

    /// Returns the plugin's tools with their keys.
    fn add_plugin(&mut self, plugin: &LoadedPlugin, servers: ServerTools) -> Vec<Entry> {
        let (mut tools, mut unlisted) = (plugin.tools.clone(), switched_off(plugin));
        for declared in &plugin.info.contents.servers {
            let name = &declared.name;
            let listed = match plugin.servers.iter().find(|server| server.name() == name) {
                Some(server) if servers == ServerTools::Included => {
                    self.server_tools(plugin, server)
                }
                Some(_) => Err(UnlistedReason::NotStarted(name.clone())),
                None => Err(UnlistedReason::Down(name.clone(), None)),
            };
            match listed {
                Ok(listed) => tools.extend(listed),
                Err(reason) => {
                    unlisted.push(UnlistedTools { prefix: plugin.server_prefix(name), reason })
                }
            }
        }
        let (toolkit, errors) = apply_table(plugin, tools, &unlisted);
        for error in errors {
            let option = error.option();
            let problem = Problem::error(error).of(plugin.name());
            self.warnings.push(problem.in_table(&self.config, &plugin.table, &[option]));
        }
        self.plugins.push(PluginInfo { left_out: toolkit.left_out, ..plugin.info.clone() });
        self.unlisted.insert(plugin.name().to_owned(), unlisted);
        toolkit.entries
    }

    fn server_tools(
        &mut self,
        plugin: &LoadedPlugin,
        server: &Arc<Upstream>,
    ) -> Result<Vec<Tool>, UnlistedReason> {
        let (name, (status, list)) = (server.name().to_owned(), server.status());
        let mut warn = |cause| self.warnings.push(Problem::warning(cause).of(plugin.name()));
        if let ServerStatus::Down(reason) = &status {
            warn(Cause::Down(name.clone(), reason.clone()));
        }
        match (list, status) {
            (Some(list), _) => {
                list.defects
                    .iter()
                    .for_each(|defect| warn(Cause::BadList(name.clone(), defect.clone())));
                Ok(plugin.server_tools(server, &list))
            }
            (None, ServerStatus::Down(reason)) => Err(UnlistedReason::Down(name, Some(reason))),
            (None, _) => Err(UnlistedReason::NotStarted(name)),
        }
    }

    /// Indexes the tools. Each candidate starts with the position of its plugin in `plugins`.
    ///
    /// A server chooses its tools' names at run time, so it must not be able to displace another
    /// tool. On a collision, built-in tools win, then Wasm and native tools, then the server with
    /// the longest prefix.
    fn fill_index(&mut self, mut candidates: Vec<(usize, &LoadedPlugin, Entry)>) {
        let reserved = self.builtin_names();
        candidates.sort_by_cached_key(|(_, plugin, entry)| {
            is_from_server(plugin, entry).then(|| {
                std::cmp::Reverse(plugin.options.options().prefix_for(plugin.name()).len())
            })
        });
        for (position, plugin, entry) in candidates {
            let (key, local_name) = (entry.key().to_owned(), entry.definition().name.clone());
            let is_from_server = is_from_server(plugin, &entry);
            let inserted = match reserved.contains(entry.wire_name()) {
                true => Err(Cause::Reserved(key.clone())),
                false => self.index.insert(entry).map_err(Cause::from),
            };
            let info = &mut self.plugins[position];
            let Err(mut cause) = inserted else {
                info.tools.push(key);
                continue;
            };
            if is_from_server {
                cause = Cause::ToolLeftOut(local_name.clone(), Box::new(cause));
            }
            self.warnings.push(Problem::error(cause).of(plugin.name()));
            info.left_out.push(local_name);
        }
        self.index.sort();
    }

    /// The wire names of the skill and agent tools, which MCP clients get in addition to the index.
    fn builtin_names(&self) -> HashSet<String> {
        let skills =
            names::SKILL_TOOLS.into_iter().filter(|_| self.has_skills()).map(str::to_owned);
        let agents = self.agents().filter(|agent| self.model_for(agent).is_some());
        agents
            .map(|agent| names::wire_name(&names::agent_key(&agent.full_name())))
            .chain(skills)
            .collect()
    }
}

fn is_from_server(plugin: &LoadedPlugin, entry: &Entry) -> bool {
    let is_same_provider = |tool: &Tool| Arc::ptr_eq(&tool.provider, &entry.tool.provider);
    !plugin.servers.is_empty() && !plugin.tools.iter().any(is_same_provider)
}

fn switched_off(plugin: &LoadedPlugin) -> Vec<UnlistedTools> {
    let prefixes = plugin.info.contents.off.iter().filter_map(|off| match (off.part, &off.name) {
        (Part::Mcp, Some(server)) => Some(plugin.server_prefix(server)),
        (Part::Mcp | Part::Tools, _) => Some(String::new()),
        _ => None,
    });
    prefixes.map(|prefix| UnlistedTools { prefix, reason: UnlistedReason::SwitchedOff }).collect()
}

/// Applies the plugin's config table to its tools. Names that could belong to `unlisted` tools are
/// not validated.
fn apply_table(
    plugin: &LoadedPlugin,
    mut tools: Vec<Tool>,
    unlisted: &[UnlistedTools],
) -> (Toolkit, Vec<ToolkitError>) {
    let PluginConfig { descriptions, effects, .. } = &plugin.options;
    let can_be_checked = |name: &str| {
        tools.iter().any(|tool| tool.definition.name == name)
            || !unlisted.iter().any(|part| name.starts_with(&part.prefix))
    };
    let mut options = plugin.options.options();
    options.keep_names(can_be_checked);
    let described = descriptions.keys().filter(|name| can_be_checked(name));
    let mut unknown = ToolkitError::for_unknown("descriptions", described, &tools);
    let with_effect = effects.keys().filter(|name| can_be_checked(name));
    unknown.extend(ToolkitError::for_unknown("effects", with_effect, &tools));
    for tool in &mut tools {
        if let Some(description) = descriptions.get(&tool.definition.name) {
            Arc::make_mut(&mut tool.definition).description.clone_from(description);
        }
        if let Some(&effect) = effects.get(&tool.definition.name) {
            Arc::make_mut(&mut tool.definition).effect = effect;
        }
        if let Some(&least) = plugin.min_effects.get(&tool.definition.name) {
            Arc::make_mut(&mut tool.definition).effect = least.max(tool.definition.effect);
        }
    }
    let (toolkit, mut errors) = Toolkit::new(plugin.name(), &tools, &options);
    errors.append(&mut unknown);
    (toolkit, errors)
}

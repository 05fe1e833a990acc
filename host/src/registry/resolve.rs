//! The one resolver: every command and the library get their snapshot, or their errors, here.

use std::sync::Arc;

use super::{
    AuditError, Builder, Cause, LoadError, PluginInfo, Problem, Severity, Snapshot, builder::Scope,
    discover::discover, grants::Granter, settings,
};
use crate::{
    audit::{AuditLog, DEFAULT_BOUND},
    config::{Audit, PluginConfig},
    grant::Grants,
    sandbox::{Component, Sandbox, Source, Terms},
    tool::{Entry, Index, Limits, Slots, Suggestion, Tool, Toolkit, ToolkitError, names},
};

pub async fn resolve(builder: &Builder) -> Result<Snapshot, LoadError> {
    let config = &builder.config;
    if config.is_found() {
        builder.check_trust().map_err(|untrusted| Problem::error(untrusted).at(config.path()))?;
    }

    let mut problems = Vec::new();
    let found = discover(builder, &mut problems);
    if builder.scope != Scope::PathsAlone {
        for name in config.plugin.keys().filter(|name| !found.contains_key(*name)) {
            let suggestion = Suggestion::new(name, found.keys().map(String::as_str));
            problems.push(Problem::error(Cause::NoSuchPlugin(name.clone(), suggestion)).in_table(
                config,
                name,
                &[],
            ));
        }
    }
    let granter =
        Granter::new(builder, &found.values().filter_map(Source::path).collect::<Vec<_>>());
    let defaults = PluginConfig::default();
    let mut wanted = Vec::new();
    for (name, source) in found {
        let table = config.plugin.get(&name).unwrap_or(&defaults);
        if !matches!(&builder.scope, Scope::OwnersOf(tool) if !may_own(&name, table, tool)) {
            let limits = builder.overrides.over(table.limits.over(config.limits.call));
            wanted.push(Wanted {
                grants: granter.grants(&name, table, &mut problems),
                name,
                source,
                table,
                limits,
            });
        }
    }

    let sandbox = open_sandbox(builder, &mut problems)?;
    let components = sandbox
        .load(
            wanted
                .iter()
                .map(|plugin| (plugin.name.clone(), plugin.source.clone(), plugin.limits))
                .collect(),
        )
        .await;
    let (mut plugins, mut entries) = (Vec::new(), Vec::new());
    for (plugin, component) in wanted.into_iter().zip(components) {
        match component {
            Ok(component) => plugins.extend(plugin.bind(
                builder,
                &sandbox,
                component,
                &mut entries,
                &mut problems,
            )),
            Err(error) => problems.push(plugin.error(error)),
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
    let audit = open_audit(builder, &mut problems);
    if let Some(audit) = &audit {
        index = index.with_recorder(audit.clone());
    }
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(LoadError { problems, plugins });
    }
    Ok(Snapshot { index, plugins, warnings: problems, audit })
}

/// A plugin to load, and what the user has decided for it.
struct Wanted<'a> {
    name: String,
    source: Source,
    table: &'a PluginConfig,
    limits: Limits,
    grants: Grants,
}

impl Wanted<'_> {
    fn error(&self, cause: impl Into<Cause>) -> Problem {
        Problem::error(cause).of(&self.name).at(self.source.path())
    }

    /// Adds the plugin's tools to `entries`, with its grants and settings.
    fn bind(
        self,
        builder: &Builder,
        sandbox: &Arc<Sandbox>,
        mut component: Component,
        entries: &mut Vec<Entry>,
        problems: &mut Vec<Problem>,
    ) -> Option<PluginInfo> {
        let (name, config) = (&self.name, &builder.config);
        problems.extend(component.cache_error.take().map(|error| Problem::warning(error).of(name)));
        let (settings, needs) =
            settings::resolve(&component, &self.table.settings).unwrap_or_else(|error| {
                let problem = if self.table.settings.is_empty() {
                    builder.missing(error)
                } else {
                    Problem::error(error)
                };
                problems.push(problem.in_table(config, name, &["settings"]));
                Default::default()
            });
        let unmet: Vec<_> =
            needs.iter().filter(|need| !self.grants.meet(&need.grant)).cloned().collect();
        let lacking: Vec<_> =
            unmet.iter().filter(|need| !need.optional).map(|need| need.grant.clone()).collect();
        if !lacking.is_empty() && !matches!(builder.scope, Scope::OwnersOf(_)) {
            problems.push(Problem::warning(Cause::Unmet(lacking)).of(name));
        }

        let (version, description) =
            (component.manifest.version.clone(), component.manifest.description.clone());
        let terms = Terms {
            limits: self.limits,
            isolation: self.table.isolation,
            grants: self.grants.clone(),
            settings,
            unmet,
        };
        let tools = sandbox
            .tools(component, terms)
            .map_err(|error| problems.push(self.error(error)))
            .ok()?;
        let in_table = |error: ToolkitError| {
            Problem::error(error.clone()).in_table(config, name, &[error.option()])
        };
        let toolkit = toolkit(name, tools, self.table)
            .map_err(|errors| problems.extend(errors.into_iter().map(in_table)))
            .ok()?;

        let tools = toolkit.entries.iter().map(|entry| entry.key().to_owned()).collect();
        entries.extend(toolkit.entries);
        let root = self.source.path().map(Into::into);
        Some(PluginInfo {
            name: self.name,
            root,
            version,
            description,
            tools,
            left_out: toolkit.left_out,
            needs,
            grants: self.grants,
        })
    }
}

fn open_audit(builder: &Builder, problems: &mut Vec<Problem>) -> Option<Arc<AuditLog>> {
    let path = builder.audit_path().filter(|_| builder.scope != Scope::PathsAlone)?;
    let is_default = builder.config.audit == Audit::Default;
    let opened = path
        .map_err(AuditError)
        .and_then(|path| AuditLog::open(path, is_default.then_some(DEFAULT_BOUND)));
    // A read-only home folder should not stop a user who never asked for a log.
    let severity = if is_default { Problem::warning } else { Problem::error };
    opened.map_err(|error| problems.push(severity(error))).ok().map(Arc::new)
}

fn open_sandbox(builder: &Builder, problems: &mut Vec<Problem>) -> Result<Arc<Sandbox>, LoadError> {
    let slots = Slots::new(builder.config.limits.concurrency, builder.config.limits.queue);
    let mut sandbox = Sandbox::new(slots, builder.on_compile.clone()).map_err(Problem::error)?;
    if let Some(folder) = &builder.cache {
        problems.extend(sandbox.open_cache(folder.clone()).err().map(Problem::warning));
    }
    Ok(Arc::new(sandbox))
}

fn may_own(plugin: &str, table: &PluginConfig, tool: &str) -> bool {
    let options = table.options();
    options
        .rename
        .values()
        .chain([&options.prefix_for(plugin)])
        .any(|start| names::may_start_with(tool, start))
}

/// Applies a plugin's table to its tools.
fn toolkit(
    plugin: &str,
    mut tools: Vec<Tool>,
    table: &PluginConfig,
) -> Result<Toolkit, Vec<ToolkitError>> {
    let mut errors = ToolkitError::for_unknown("descriptions", table.descriptions.keys(), &tools);
    errors.extend(ToolkitError::for_unknown("effects", table.effects.keys(), &tools));
    for tool in &mut tools {
        let definition = Arc::make_mut(&mut tool.definition);
        if let Some(description) = table.descriptions.get(&definition.name) {
            definition.description.clone_from(description);
        }
        if let Some(&effect) = table.effects.get(&definition.name) {
            definition.effect = effect;
        }
    }
    match Toolkit::new(plugin, &tools, &table.options()) {
        Ok(toolkit) if errors.is_empty() => Ok(toolkit),
        other => Err(other.err().into_iter().flatten().chain(errors).collect()),
    }
}

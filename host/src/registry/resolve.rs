//! The one resolver: every command and the library get their snapshot, or their errors, here.

use std::sync::Arc;

use super::{
    Builder, Cause, LoadError, PluginInfo, Problem, Severity, Snapshot, builder::Scope,
    discover::discover,
};
use crate::{
    config::PluginConfig,
    sandbox::{Sandbox, Terms},
    tool::{Index, Slots, Suggestion, Tool, Toolkit, ToolkitError, names},
};

pub async fn resolve(builder: &Builder) -> Result<Snapshot, LoadError> {
    let config = &builder.config;
    let defaults = PluginConfig::default();
    let table = |name: &str| config.plugin.get(name).unwrap_or(&defaults);
    let limits = |name: &str| builder.overrides.over(table(name).limits.over(config.limits.call));

    let mut problems = Vec::new();
    let mut found = discover(builder, &mut problems);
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
    if let Scope::OwnersOf(tool) = &builder.scope {
        found.retain(|name, _| may_own(name, table(name), tool));
    }

    let sandbox = open_sandbox(builder, &mut problems)?;
    let wanted =
        found.iter().map(|(name, source)| (name.clone(), source.clone(), limits(name))).collect();
    let components = sandbox.load(wanted).await;

    let (mut plugins, mut entries) = (Vec::new(), Vec::new());
    for ((name, source), component) in found.into_iter().zip(components) {
        let mut component = match component {
            Ok(component) => component,
            Err(error) => {
                problems.push(Problem::error(error).of(&name).at(source.path()));
                continue;
            }
        };
        problems
            .extend(component.cache_error.take().map(|error| Problem::warning(error).of(&name)));
        let (version, description) =
            (component.manifest.version.clone(), component.manifest.description.clone());
        let tools = sandbox
            .tools(component, Terms { limits: limits(&name), isolation: table(&name).isolation });
        match toolkit(&name, tools, table(&name)) {
            Ok(toolkit) => {
                let tools = toolkit.entries.iter().map(|entry| entry.key().to_owned()).collect();
                let root = source.path().map(Into::into);
                plugins.push(PluginInfo {
                    name,
                    root,
                    version,
                    description,
                    tools,
                    left_out: toolkit.left_out,
                });
                entries.extend(toolkit.entries);
            }
            Err(errors) => problems.extend(errors.into_iter().map(|error| {
                let option = error.option();
                Problem::error(error).in_table(config, &name, &[option])
            })),
        }
    }

    let index = Index::new(entries).unwrap_or_else(|collisions| {
        problems.extend(
            collisions
                .into_iter()
                .map(|collision| Problem::error(collision.clone()).of(&collision.plugin)),
        );
        Index::default()
    });
    if problems.iter().any(|problem| problem.severity == Severity::Error) {
        return Err(LoadError { problems, plugins });
    }
    Ok(Snapshot { index, plugins, warnings: problems })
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

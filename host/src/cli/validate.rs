//! `toolcrib validate`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::{Args, ValueHint};
use serde_json::{Value, json};

use super::{
    Exit, ProjectOptions, grants,
    terminal::{self, FAINT, NAME, Safe, count},
};
use crate::{
    host::Host,
    load::{LoadError, PluginInfo, Problem, Severity},
    plugin::{Transport, masked},
};

#[derive(Args)]
pub struct Validate {
    /// Check these plugins alone
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Validate {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        match self.load(project).await {
            Ok(host) => {
                let snapshot = host.snapshot();
                let own = snapshot.agents().filter(|agent| agent.plugin.is_none());
                let agents: Vec<_> = own.map(|agent| agent.name.as_str()).collect();
                self.report(&snapshot.plugins, &agents, &snapshot.warnings)
            }
            Err(error) => {
                let error = error.downcast::<LoadError>()?;
                self.report(&error.plugins, &[], &error.problems)
            }
        }
    }

    async fn load(&self, project: &ProjectOptions) -> Result<Host> {
        let builder = project.builder(project.config()?);
        let builder =
            if self.paths.is_empty() { builder } else { builder.only_paths(self.paths.clone()) };
        Ok(builder.resolve().await?)
    }

    fn report(
        &self,
        plugins: &[PluginInfo],
        agents: &[&str],
        problems: &[Problem],
    ) -> Result<Exit> {
        let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
        let printed = if self.json {
            terminal::print_json(&json!({
                "plugins": plugins.iter().map(plugin_json).collect::<Value>(),
                "agents": agents,
                "problems": problems.iter().map(problem_json).collect::<Value>(),
            }))
        } else {
            let printed =
                plugins.iter().try_for_each(write_plugin).and_then(|()| write_agents(agents));
            terminal::problems(problems);
            let tools = count(plugins.iter().map(|plugin| plugin.tools.len()).sum(), "tool");
            let found = format!(
                "{}, {}",
                count(errors, "error"),
                count(problems.len() - errors, "warning")
            );
            terminal::note(
                "checked",
                format_args!("{} with {tools}; {found}", count(plugins.len(), "plugin")),
            );
            printed
        };
        if errors > 0 {
            return Ok(Exit::Refused);
        }
        printed?;
        Ok(Exit::Done)
    }
}

/// The names of a plugin's parts, by kind.
struct PartNames {
    skills: Vec<String>,
    commands: Vec<String>,
    agents: Vec<String>,
    servers: Vec<String>,
    native: Vec<String>,
    off: Vec<String>,
}

impl PartNames {
    fn of(plugin: &PluginInfo) -> Self {
        let contents = &plugin.contents;
        let native = contents
            .servers
            .iter()
            .filter(|server| matches!(server.declaration.transport(), Ok(Transport::Stdio(_))));
        Self {
            skills: contents.skills.iter().map(|skill| plugin.full_name(&skill.name)).collect(),
            commands: contents
                .commands
                .iter()
                .map(|command| plugin.full_name(&command.name))
                .collect(),
            agents: contents.agents.iter().map(|agent| plugin.full_name(&agent.name)).collect(),
            servers: contents.servers.iter().map(|server| server.name.clone()).collect(),
            native: native
                .map(|server| {
                    // The user grants a plugin's exact command line, so it is not masked.
                    let line = server.declaration.command_line();
                    let line = if plugin.root.is_some() { line } else { masked::command(&line) };
                    format!("{} ({line})", server.name)
                })
                .collect(),
            off: contents.off.iter().map(ToString::to_string).collect(),
        }
    }
}

pub fn write_plugin(plugin: &PluginInfo) -> io::Result<()> {
    let mut out = terminal::styled();
    let root = plugin.root.as_deref().unwrap_or(Path::new("")).display();
    let title = format!("{} {}", plugin.name, plugin.version);
    writeln!(out, "{NAME}{}{NAME:#}  {FAINT}{}{FAINT:#}", Safe(title.trim_end()), Safe(root))?;

    let PartNames { skills, commands, agents, servers, native, off } = PartNames::of(plugin);
    let counted = [
        ("tool", &plugin.tools),
        ("skill", &skills),
        ("command", &commands),
        ("agent", &agents),
        ("MCP server", &servers),
    ];
    let counted = counted.map(|(noun, names)| (count(names.len(), noun), names.join(", ")));
    let others = [
        ("native, outside the sandbox", native.join(", ")),
        ("switched off", off.join(", ")),
        ("left out", plugin.left_out.join(", ")),
        ("shipped, and not run", plugin.contents.not_run.join(", ")),
    ];
    for (label, names) in
        counted.into_iter().chain(others.map(|(label, names)| (label.to_owned(), names)))
    {
        if !names.is_empty() {
            writeln!(out, "  {label}: {}", Safe(names.replace('\n', " ")))?;
        }
    }
    write!(out, "{}", grants::describe(plugin))
}

fn write_agents(names: &[&str]) -> io::Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let mut out = terminal::styled();
    writeln!(
        out,
        "{NAME}{} of your own{NAME:#}: {}",
        count(names.len(), "agent"),
        Safe(names.join(", "))
    )
}

fn plugin_json(plugin: &PluginInfo) -> Value {
    let names = PartNames::of(plugin);
    json!({
        "name": plugin.name,
        "root": plugin.root.as_deref().map(Path::to_string_lossy),
        "tools": plugin.tools,
        "skills": names.skills,
        "commands": names.commands,
        "agents": names.agents,
        "mcp": names.servers,
        "off": names.off,
        "native": names.native,
        "notRun": plugin.contents.not_run,
        "needs": plugin.needs.iter().map(|need| json!({
            "grant": need.grant.to_string(),
            "reason": need.reason,
            "optional": need.optional,
            "met": plugin.grants.meet(&need.grant),
        })).collect::<Value>(),
        "grants": plugin.grants.list().iter().map(ToString::to_string).collect::<Value>(),
    })
}

fn problem_json(problem: &Problem) -> Value {
    let mut json = json!({"severity": problem.severity});
    if let Some(plugin) = &problem.plugin {
        json["plugin"] = json!(plugin);
    }
    if let Some(file) = &problem.file {
        json["file"] = json!(file.to_string_lossy());
    }
    if let Some(line) = problem.line {
        json["line"] = json!(line);
    }
    json["message"] = json!(problem.to_string());
    json
}

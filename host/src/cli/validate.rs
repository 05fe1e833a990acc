//! `toolcrib validate`

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::{Args, ValueHint};
use serde_json::{Value, json};

use super::{
    Exit, Project, grants,
    terminal::{self, FAINT, NAME, Safe, count},
};
use crate::{
    Host, LoadError,
    registry::{PluginInfo, Problem, Severity},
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
    pub async fn run(self, project: &Project) -> Result<Exit> {
        match self.load(project).await {
            Ok(host) => self.report(&host.snapshot().plugins, &host.snapshot().warnings),
            Err(error) => {
                let error = error.downcast::<LoadError>()?;
                self.report(&error.plugins, &error.problems)
            }
        }
    }

    async fn load(&self, project: &Project) -> Result<Host> {
        let builder = project.builder(project.config()?);
        let builder =
            if self.paths.is_empty() { builder } else { builder.only_paths(self.paths.clone()) };
        Ok(builder.load().await?)
    }

    fn report(&self, plugins: &[PluginInfo], problems: &[Problem]) -> Result<Exit> {
        let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
        let printed = if self.json {
            terminal::print_json(&json!({
                "plugins": plugins.iter().map(plugin_json).collect::<Value>(),
                "problems": problems.iter().map(problem_json).collect::<Value>(),
            }))
        } else {
            let printed = plugins.iter().try_for_each(write_plugin);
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

fn write_plugin(plugin: &PluginInfo) -> io::Result<()> {
    let mut out = terminal::styled();
    let root = plugin.root.as_deref().unwrap_or(Path::new("")).display();
    writeln!(
        out,
        "{NAME}{}{NAME:#} {}  {FAINT}{}{FAINT:#}",
        Safe(&plugin.name),
        Safe(&plugin.version),
        Safe(root)
    )?;
    writeln!(out, "  {}: {}", count(plugin.tools.len(), "tool"), Safe(plugin.tools.join(", ")))?;
    if !plugin.left_out.is_empty() {
        writeln!(out, "  left out: {}", plugin.left_out.join(", "))?;
    }
    write!(out, "{}", grants::describe(plugin))
}

fn plugin_json(plugin: &PluginInfo) -> Value {
    json!({
        "name": plugin.name,
        "root": plugin.root.as_deref().map(Path::to_string_lossy),
        "tools": plugin.tools,
        "skills": [],
        "commands": [],
        "agents": [],
        "mcp": [],
        "off": [],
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
    json["message"] = json!(problem.to_string());
    json
}

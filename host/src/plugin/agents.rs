//! Agent definitions.

use std::{collections::BTreeSet, path::PathBuf};

use serde_json::Value;

use super::{
    Contents, Fault, Manifest, Reader,
    frontmatter::{Document, Mistake},
    manifest::one_or_many,
    reader::Inside,
    switches::Chooser,
};

/// An agent as its file defines it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentDefinition {
    /// Its name within the plugin: the one that it gives, if that can be typed, or else its file's.
    pub name: String,
    /// When to hand work to it.
    pub description: String,
    /// Its system prompt.
    pub instructions: String,
    /// The model that it asks for.
    pub model: Option<String>,
    /// The tools that it asks for, if it lists any.
    pub tools: Option<Vec<ToolItem>>,
    /// Its file.
    pub file: PathBuf,
    /// Its keys that declare what Toolcrib does not run.
    unused: Vec<&'static str>,
}

/// One item of an agent's `tools`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolItem {
    /// Such as `plugin:files`, `tracker/*`, `Agent(p:a, p:b)` or `Read`.
    pub name: String,
    /// The names or options after it, as in `plugin:files: [read]`.
    pub options: Option<Value>,
}

impl Reader<'_> {
    pub(super) fn agents(
        &mut self,
        manifest: &Manifest,
        chooser: &mut Chooser,
    ) -> Vec<AgentDefinition> {
        let places = self.declared_or(manifest, "agents", &["agents", "com.github.copilot/agents"]);
        let mut agents = Vec::new();
        for (file, _) in self.markdown(places) {
            // An agent's name is in its file, so one that is switched off is read, and then forgotten.
            let reported = self.findings.len();
            let agent = self.agent(&file);
            let is_stray = agent.is_none()
                && self.findings[reported..].iter().all(|finding| finding.fault.is_warning());
            let name = agent.as_ref().map_or_else(|| name_of(&file), |agent| agent.name.clone());
            if is_stray || chooser.keeps(&name, &file.path) {
                agents.extend(agent);
            } else {
                self.findings.truncate(reported);
            }
        }
        agents
    }

    fn agent(&mut self, file: &Inside) -> Option<AgentDefinition> {
        let document = self.document(file)?;
        if !document.has_frontmatter {
            self.report(&file.path, None, Fault::Stray("an agent's file starts with frontmatter"));
            return None;
        }
        self.or_report(file, definition(document, file))
    }

    pub(super) fn warn_of_foreign_names(&mut self, contents: &Contents) {
        let is_ours = |item: &str| {
            let server = item.split_once('/').map(|(server, _)| server);
            ["plugin:", "mcp__", "Agent(", "*"].iter().any(|start| item.starts_with(start))
                || contents.servers.iter().any(|ours| Some(ours.name.as_str()) == server)
        };
        let mut foreign = BTreeSet::new();
        for agent in &contents.agents {
            foreign.extend(
                agent
                    .tools
                    .iter()
                    .flatten()
                    .filter(|item| !is_ours(&item.name))
                    .map(|item| format!("`{}`", item.name)),
            );
            foreign.extend(agent.model.iter().map(|model| format!("the model `{model}`")));
            foreign.extend(agent.unused.iter().map(|key| format!("their own `{key}`")));
        }
        if !foreign.is_empty() {
            self.report(&self.root.clone(), None, Fault::Foreign(foreign.into_iter().collect()));
        }
    }
}

fn definition(document: Document, file: &Inside) -> Result<AgentDefinition, Mistake> {
    let name =
        document.label("name").filter(|name| !name.is_empty() && name.chars().all(can_be_typed));
    // Copilot takes a list of models, best first.
    let model = document.value("model", "a model's name", |value| {
        Some(one_or_many(value).first()?.as_str()?.to_owned())
    })?;
    Ok(AgentDefinition {
        name: name.map_or_else(|| name_of(file), str::to_owned),
        description: document.description(),
        model: model.filter(|model| model != "inherit"),
        tools: document.value("tools", "a list of tools", tool_items)?,
        unused: ["mcp-servers", "mcpServers", "hooks"]
            .into_iter()
            .filter(|key| document.has(key))
            .collect(),
        instructions: document.body,
        file: file.real.clone(),
    })
}

fn can_be_typed(c: char) -> bool {
    c.is_alphanumeric() || "-_.".contains(c)
}

fn name_of(file: &Inside) -> String {
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
    stem.trim_end_matches(".agent").replace(|c| !can_be_typed(c), "-")
}

fn tool_items(value: &Value) -> Option<Vec<ToolItem>> {
    let mut items = Vec::new();
    match value {
        Value::Array(list) => {
            // YAML cuts `[Agent(a, b)]` at the comma, so neighbouring strings are joined, and cut again.
            for run in list.chunk_by(|a, b| a.is_string() && b.is_string()) {
                let names: Option<Vec<_>> = run.iter().map(Value::as_str).collect();
                items.extend(tool_items(
                    &names.map_or_else(|| run[0].clone(), |names| names.join(", ").into()),
                )?);
            }
        }
        Value::Object(map) => items.extend(map.iter().map(|(name, options)| ToolItem {
            name: name.clone(),
            options: Some(options.clone()),
        })),
        Value::String(text) => {
            let mut depth = 0;
            let names = text.split(|c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                c == ',' && depth <= 0
            });
            items.extend(
                names
                    .map(str::trim)
                    .filter(|name| !name.is_empty())
                    .map(|name| ToolItem { name: name.to_owned(), options: None }),
            );
        }
        _ => return None,
    }
    Some(items)
}

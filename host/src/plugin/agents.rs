//! Agent definitions.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Fault, Finding, Manifest, Reader,
    frontmatter::{Document, Mistake},
    manifest::one_or_many,
    reader::Inside,
    switches::Chooser,
    tool_items::{self, Request, ToolItem},
};
use crate::files::{Inputs, has_extension, is_hidden};

/// Keys that ask for something which is not done. The last two are slips for keys that are read.
const UNUSED: [&str; 6] =
    ["mcp-servers", "mcpServers", "hooks", "disallowedTools", "max_steps", "max_tokens"];

/// An agent as its file defines it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentDefinition {
    /// Its name within any plugin: the one that it gives, if that can be typed, or else its file's.
    pub name: String,
    /// The plugin that ships it.
    pub plugin: Option<String>,
    /// When to hand work to it.
    pub description: String,
    /// Its system prompt.
    pub instructions: String,
    /// The model that it asks for.
    pub model: Option<String>,
    /// The plugins that it gets whole, if it lists any.
    pub plugins: Option<Vec<String>>,
    /// The tools that it asks for, if it lists any.
    pub tools: Option<Vec<ToolItem>>,
    /// The agents that it may hand work to.
    pub agents: Vec<String>,
    /// How often its model is asked in one run.
    pub max_steps: u32,
    /// How long each of its model's replies may be.
    pub max_tokens: u32,
    /// Whether it runs when no agent is named.
    pub is_default: bool,
    /// Its file.
    pub file: PathBuf,
    /// The name that it gives, even if that cannot be typed.
    pub(crate) label: Option<String>,
    /// Its keys that declare what Toolcrib does not run.
    pub(crate) unused: Vec<&'static str>,
}

impl AgentDefinition {
    /// An agent with these instructions, and all else at its default.
    pub fn new(name: impl Into<String>, instructions: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            plugin: None,
            description: String::new(),
            instructions: instructions.into(),
            model: None,
            plugins: None,
            tools: None,
            agents: Vec::new(),
            max_steps: 10,
            max_tokens: 4096,
            is_default: false,
            file: PathBuf::new(),
            label: None,
            unused: Vec::new(),
        }
    }

    /// `plugin:name`, or the bare name of one that no plugin ships.
    pub fn full_name(&self) -> String {
        self.plugin
            .as_ref()
            .map_or_else(|| self.name.clone(), |plugin| format!("{plugin}:{}", self.name))
    }

    /// Whether it may be given tools that it does not name. A stranger's agent never is.
    pub(crate) fn inherits(&self) -> bool {
        self.plugin.is_none() && self.plugins.as_ref().is_none_or(|plugins| !plugins.is_empty())
    }

    /// The plugins and servers that it names.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        let in_tools = self.tools.iter().flatten().flat_map(|item| match item.request() {
            Request::Plugin(name, _) | Request::Server(name, _) => vec![name],
            Request::Agents(names) => names.into_iter().filter_map(plugin_of).collect(),
            Request::Everything | Request::Other => Vec::new(),
        });
        let of_agents = self.agents.iter().filter_map(|name| plugin_of(name));
        self.plugins.iter().flatten().map(String::as_str).chain(in_tools).chain(of_agents)
    }
}

fn plugin_of(agent: &str) -> Option<&str> {
    agent.split_once(':').map(|(plugin, _)| plugin)
}

/// The files of a project's own agents. A folder of this name may hold code too, which is passed over.
pub fn agent_files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.retain(|file| has_extension(file, "md") && !is_hidden(file));
    files.sort();
    files
}

/// The agents in a project's own folder.
pub fn project_agents(folder: &Path, inputs: &Inputs) -> (Vec<AgentDefinition>, Vec<Finding>) {
    inputs.note(folder);
    let files = agent_files(folder);
    let Ok(mut reader) = Reader::open(folder, inputs) else { return Default::default() };
    let read = |path: PathBuf| {
        inputs.note(&path);
        // A link may lead anywhere, since one that leaves a found project needs trust.
        reader.agent(&Inside { real: path.clone(), path, is_folder: false })
    };
    (files.into_iter().filter_map(read).collect(), reader.findings)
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
                agents.extend(agent.map(|mut agent| {
                    // Which agent answers by default is for the user to say.
                    agent.unused.extend(std::mem::take(&mut agent.is_default).then_some("default"));
                    agent
                }));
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
}

fn definition(document: Document, file: &Inside) -> Result<AgentDefinition, Mistake> {
    let label = document.label("name");
    let name = label.filter(|name| !name.is_empty() && name.chars().all(can_be_typed));
    let defaults = AgentDefinition::new(name.map_or_else(|| name_of(file), str::to_owned), "");
    // Copilot takes a list of models, best first.
    let model = document.value("model", "a model's name", |value| {
        Some(one_or_many(value).first()?.as_str()?.to_owned())
    })?;
    let count = |key| {
        let read = |value: &Value| {
            value.to_string().trim_matches('"').parse().ok().filter(|&count| count > 0)
        };
        document.value(key, "a whole number above zero", read)
    };
    let is_default =
        |value: &Value| value.to_string().trim_matches('"').to_lowercase().parse().ok();
    Ok(AgentDefinition {
        description: document.description(),
        model: model.filter(|model| model != "inherit"),
        plugins: document.value("plugins", "a list of plugins' names", tool_items::names)?,
        tools: document.value("tools", "a list of tools", tool_items::read)?,
        agents: document
            .value("agents", "a list of agents' names", tool_items::names)?
            .unwrap_or_default(),
        max_steps: count("maxSteps")?.unwrap_or(defaults.max_steps),
        max_tokens: count("maxTokens")?.unwrap_or(defaults.max_tokens),
        is_default: document.value("default", "true or false", is_default)?.unwrap_or_default(),
        label: label.map(str::to_owned),
        unused: UNUSED.into_iter().filter(|key| document.has(key)).collect(),
        instructions: document.body,
        file: file.real.clone(),
        ..defaults
    })
}

fn can_be_typed(c: char) -> bool {
    c.is_alphanumeric() || "-_.".contains(c)
}

fn name_of(file: &Inside) -> String {
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
    stem.trim_end_matches(".agent").replace(|c| !can_be_typed(c), "-")
}

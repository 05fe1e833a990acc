//! Commands and agents, as MCP prompts.

use std::collections::HashMap;

use rmcp::{
    ErrorData,
    model::{GetPromptRequestParams, GetPromptResult, Prompt, PromptArgument, PromptMessage, Role},
};
use serde_json::Value;

use crate::{
    host::pick,
    plugin::{AgentDefinition, Command},
    tool::names,
    view::View,
};

struct PromptEntry<'a> {
    wire_name: String,
    full_name: String,
    source: PromptSource<'a>,
}

enum PromptSource<'a> {
    Command(&'a Command),
    Agent(&'a AgentDefinition),
}

pub fn list(view: &View) -> Vec<Prompt> {
    let prompt = |PromptEntry { wire_name, full_name, source }| {
        let argument = match source {
            PromptSource::Command(_) => {
                PromptArgument::new("arguments").with_description("What to run it on")
            }
            PromptSource::Agent(_) => {
                PromptArgument::new("input").with_description("The task for it")
            }
        };
        let arguments = vec![argument.with_required(false)];
        Prompt::new(wire_name, Some(source.description()), Some(arguments)).with_title(full_name)
    };
    entries(view).into_iter().map(prompt).collect()
}

pub fn get(view: &View, request: GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let all = entries(view);
    let by_name = || {
        pick("prompt", &request.name, all.iter().map(|prompt| (prompt.full_name.clone(), prompt)))
    };
    let prompt =
        all.iter().find(|prompt| prompt.wire_name == request.name).map_or_else(by_name, Ok);
    let source =
        &prompt.map_err(|error| ErrorData::invalid_params(error.to_string(), None))?.source;

    // A prompt takes one argument, so accept the user's text under any argument name.
    let input = request.arguments.into_iter().flatten().filter_map(|(_, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    });
    let input = input.collect::<Vec<_>>().join(" ");
    let text = match source {
        PromptSource::Command(command) => command.prompt(&input),
        PromptSource::Agent(agent) => {
            format!("{}\n\n{input}", agent.instructions).trim_end().to_owned()
        }
    };
    let messages = vec![PromptMessage::new_text(Role::User, text)];
    Ok(GetPromptResult::new(messages).with_description(source.description()))
}

fn entries(view: &View) -> Vec<PromptEntry<'_>> {
    let commands = view.plugins().flat_map(|plugin| {
        plugin.contents.commands.iter().map(|command| {
            let full_name = plugin.full_name(&command.name);
            (full_name.replace(':', "."), full_name, PromptSource::Command(command))
        })
    });
    let agents = view.agents().map(|agent| {
        (names::agent_key(&agent.full_name()), agent.full_name(), PromptSource::Agent(agent))
    });
    let entry = |(key, full_name, source): (String, _, _)| PromptEntry {
        wire_name: names::wire_name(&key),
        full_name,
        source,
    };
    let mut all: Vec<_> = commands.chain(agents).map(entry).collect();
    // Names such as `a:b` and `a.b` get the same wire name, so add a hash to tell them apart.
    let mut counts = HashMap::<_, usize>::new();
    all.iter().for_each(|prompt| *counts.entry(prompt.wire_name.clone()).or_default() += 1);
    for prompt in all.iter_mut().filter(|prompt| counts[&prompt.wire_name] > 1) {
        prompt.wire_name = names::wire_name(&format!(
            "{}_{}",
            prompt.wire_name,
            names::short_hash(&prompt.full_name)
        ));
    }
    all
}

impl PromptSource<'_> {
    fn description(&self) -> &str {
        match self {
            Self::Command(command) => &command.description,
            Self::Agent(agent) => &agent.description,
        }
    }
}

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

struct Offered<'a> {
    wire_name: String,
    full_name: String,
    source: Source<'a>,
}

enum Source<'a> {
    Command(&'a Command),
    Agent(&'a AgentDefinition),
}

pub fn list(view: &View) -> Vec<Prompt> {
    let prompt = |Offered { wire_name, full_name, source }| {
        let argument = match source {
            Source::Command(_) => {
                PromptArgument::new("arguments").with_description("What to run it on")
            }
            Source::Agent(_) => PromptArgument::new("input").with_description("The task for it"),
        };
        let arguments = vec![argument.with_required(false)];
        Prompt::new(wire_name, Some(source.description()), Some(arguments)).with_title(full_name)
    };
    offered(view).into_iter().map(prompt).collect()
}

pub fn get(view: &View, request: GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let all = offered(view);
    let by_name = || {
        pick("prompt", &request.name, all.iter().map(|prompt| (prompt.full_name.clone(), prompt)))
    };
    let prompt =
        all.iter().find(|prompt| prompt.wire_name == request.name).map_or_else(by_name, Ok);
    let source =
        &prompt.map_err(|error| ErrorData::invalid_params(error.to_string(), None))?.source;

    // There is one place for the user's text, so that is where it goes, under whatever name it comes.
    let words = request.arguments.into_iter().flatten().filter_map(|(_, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    });
    let words = words.collect::<Vec<_>>().join(" ");
    let text = match source {
        Source::Command(command) => command.prompt(&words),
        Source::Agent(agent) => format!("{}\n\n{words}", agent.instructions).trim_end().to_owned(),
    };
    let messages = vec![PromptMessage::new_text(Role::User, text)];
    Ok(GetPromptResult::new(messages).with_description(source.description()))
}

fn offered(view: &View) -> Vec<Offered<'_>> {
    let commands = view.plugins().flat_map(|plugin| {
        plugin.contents.commands.iter().map(|command| {
            let full_name = plugin.full_name(&command.name);
            (full_name.replace(':', "."), full_name, Source::Command(command))
        })
    });
    let agents = view.agents().map(|agent| {
        (names::agent_key(&agent.full_name()), agent.full_name(), Source::Agent(agent))
    });
    let offer = |(key, full_name, source): (String, _, _)| Offered {
        wire_name: names::wire_name(&key),
        full_name,
        source,
    };
    let mut all: Vec<_> = commands.chain(agents).map(offer).collect();
    // As for `a:b` and `a.b`.
    let mut uses = HashMap::<_, usize>::new();
    all.iter().for_each(|prompt| *uses.entry(prompt.wire_name.clone()).or_default() += 1);
    for prompt in all.iter_mut().filter(|prompt| uses[&prompt.wire_name] > 1) {
        prompt.wire_name = names::wire_name(&format!(
            "{}_{}",
            prompt.wire_name,
            names::short_hash(&prompt.full_name)
        ));
    }
    all
}

impl Source<'_> {
    fn description(&self) -> &str {
        match self {
            Self::Command(command) => &command.description,
            Self::Agent(agent) => &agent.description,
        }
    }
}

//! An agent's tools for one run, and the calls of one of its turns.

use std::{collections::HashSet, pin::Pin, sync::Arc};

use bytesize::ByteSize;
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Answer, Event, Message, Ready, Run, Stop, ToolCall,
    clock::Clock,
    gate::{Gate, has_own_timeout},
    order::Order,
    run::State,
};
use crate::{
    CallContext,
    plugin::AgentDefinition,
    registry::{Skills, Snapshot},
    tool::{Body, Caller, Content, Effect, Entry, Failure, Index, Output, Tool, names},
};

/// Where in a run an agent is.
#[derive(Clone)]
pub struct Place {
    pub run: Arc<State>,
    pub depth: u32,
    /// The timeouts of the calls that it is under.
    pub clocks: Vec<Arc<Clock>>,
}

tokio::task_local! {
    /// The place of the call that this task makes, for a sub-agent to go on from.
    static CALLING_FROM: Place;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Task {
    /// The whole task. The agent sees nothing else of this conversation.
    input: String,
}

type Delegated = Pin<Box<dyn Future<Output = Result<Answer, Failure>> + Send>>;

impl Ready {
    /// Its tools for this caller, and its instructions with the list of its skills.
    pub(super) fn equip(&self, place: &Place) -> (Arc<Index>, String) {
        let (bound, snapshot, caller) = (self.bound(), &self.0.snapshot, &place.run.caller);
        let plugins = bound.skills_of.iter().filter_map(|name| snapshot.plugin(name).ok());
        let skills = Skills::of(plugins.filter(|plugin| caller.is_among(plugin.users.as_deref())));
        let mut instructions = bound.definition.instructions.clone();
        if !skills.is_empty() {
            instructions += "\n\nYou have these skills. Before you start on a task that one is for, load it with `load_skill`.\n";
            instructions += &skills.catalog();
        }
        let subagents = self.subagents(caller).into_iter().map(|agent| {
            agent_tool(&agent.clone().bound().definition, move |input, _| {
                agent.clone().delegate(input)
            })
        });
        let entries =
            bound.tools.entries.iter().cloned().chain(skills.tools(false)).chain(subagents);
        // Binding has refused any collision.
        (Arc::new(snapshot.index.beside(entries).unwrap_or_default()), instructions)
    }

    /// Each agent that `caller` may see and that has a model, as a tool that starts a run of its own.
    pub fn tools(snapshot: &Arc<Snapshot>, caller: &Caller) -> Vec<Entry> {
        let has_model = |agent: &AgentDefinition| {
            snapshot.bound_agent(&agent.full_name()).is_ok_and(|bound| bound.model.is_some())
        };
        let agents = snapshot
            .agents()
            .filter(|agent| snapshot.is_agent_for(agent, caller) && has_model(agent));
        let tool = |agent: &AgentDefinition| {
            let (snapshot, name) = (snapshot.clone(), agent.full_name());
            agent_tool(agent, move |input, context| {
                let (ready, limit) = (Self::of(&snapshot, &name), snapshot.config.run.tool_timeout);
                let terms = Run { caller: context.caller.clone(), ..Run::default() };
                Box::pin(async move {
                    let ready = ready.map_err(|error| Failure::Failed(error.to_string()))?;
                    tokio::time::timeout(limit, ready.run(input, terms))
                        .await
                        .map_err(|_| Failure::Timeout(limit))
                })
            })
        };
        agents.map(tool).collect()
    }

    fn delegate(self, input: String) -> Delegated {
        let above = CALLING_FROM.get();
        Box::pin(async move {
            let limit = above.run.limits.max_depth;
            if above.depth >= limit {
                return Err(Failure::Denied(format!(
                    "sub-agents may be only {limit} deep, by `max_depth` under [run]. Do the task yourself"
                )));
            }
            Ok(self
                .converse(Place { depth: above.depth + 1, ..above }, Vec::new(), input, None)
                .await)
        })
    }

    /// Whether it, or any agent that it can hand work to, has a tool that is not `read`.
    fn can_change(&self, caller: &Caller) -> bool {
        let (mut pending, mut seen) = (vec![self.clone()], HashSet::new());
        while let Some(agent) = pending.pop() {
            if agent
                .bound()
                .tools
                .entries
                .iter()
                .any(|tool| tool.definition().effect != Effect::Read)
            {
                return true;
            }
            let subagents = agent.subagents(caller).into_iter();
            pending.extend(subagents.filter(|agent| seen.insert(Arc::as_ptr(&agent.0.bound))));
        }
        false
    }

    /// Makes the calls of one turn, and returns their results in order.
    pub(super) async fn call_all(
        &self,
        index: &Arc<Index>,
        place: &Place,
        calls: &mut [ToolCall],
    ) -> Vec<Message> {
        let (mut order, run) = (Order::default(), &place.run);
        // With nobody to approve a change, no sub-agent can make one.
        let subagents = self
            .subagents(&run.caller)
            .into_iter()
            .filter(|_| run.approver.is_some() && calls.len() > 1);
        let changing_agents: Vec<_> = subagents
            .filter(|agent| agent.can_change(&run.caller))
            .map(|agent| names::agent_key(&agent.name()))
            .collect();
        let running = calls.iter_mut().map(|call| {
            let entry = index.find(&place.run.caller, &call.name);
            let changes = |entry: &Entry| {
                entry.definition().effect != Effect::Read
                    || changing_agents.iter().any(|key| key == entry.key())
            };
            let position = order.next(entry.is_some_and(changes));
            // A server may refuse a history with a name that it would not take for a tool.
            call.name = entry
                .map_or_else(|| names::wire_name(&call.name), |entry| entry.wire_name().to_owned());
            let mut place = place.clone();
            place.clocks.push(Arc::default());
            let gate = Gate {
                run: place.run.clone(),
                agent: self.name(),
                id: call.id.clone(),
                is_in_budget: place.run.spend(),
                position: position.clone(),
                clocks: place.clocks.clone(),
            };
            place.run.tell(Event::Call { agent: &gate.agent, depth: place.depth, call });
            let task = tokio::spawn(
                CALLING_FROM.scope(place.clone(), make(index.clone(), place, gate, call.clone())),
            );
            let (task, tool_call_id) = (AbortOnDropHandle::new(task), call.id.clone());
            async move {
                let (content, is_error) =
                    task.await.unwrap_or(("the tool crashed".to_owned(), true));
                position.leave().await;
                Message::Tool { tool_call_id, content, is_error }
            }
        });
        join_all(running).await
    }
}

fn agent_tool(
    agent: &AgentDefinition,
    start: impl Fn(String, &CallContext) -> Delegated + Send + Sync + 'static,
) -> Entry {
    let name = agent.full_name();
    let description = format!(
        "Hands a task to the agent `{name}`, and returns its answer. {}",
        agent.description
    );
    let tool = Tool::inline(
        names::agent_key(&name),
        description.trim_end(),
        move |Task { input }, context| {
            let running = start(input, context);
            async {
                match running.await? {
                    Answer { stop: Stop::Done, text, .. } => Ok(text.into()),
                    Answer { stop: Stop::Cancelled, .. } => Err(Failure::Cancelled),
                    Answer { stop, text, .. } if text.is_empty() => {
                        Err(Failure::Failed(stop.to_string()))
                    }
                    Answer { stop, text, .. } => {
                        Err(Failure::Failed(format!("{stop}. Its last words were:\n{text}")))
                    }
                }
            }
        },
    );
    // Handing work over changes nothing. The sub-agent's own calls meet the gate.
    Entry::own(tool.with_effect(Effect::Read))
}

/// What the model is told, and whether that is an error.
async fn make(index: Arc<Index>, place: Place, gate: Gate, call: ToolCall) -> (String, bool) {
    let (Place { run, depth, .. }, agent) = (place, gate.agent.clone());
    let context = CallContext::new(run.caller.clone())
        .with_cancellation(run.cancellation.clone())
        .with_admission(Arc::new(gate));
    let (arguments, malformed) = match arguments(&call) {
        Ok(arguments) => (arguments, None),
        // As a string they fit no schema, so dispatch refuses the call and records it.
        Err(why) => (call.arguments.clone(), Some(why)),
    };
    let outcome = index.dispatch(&call.name, arguments, &context).await;
    let has_own_timeout = index.find(&run.caller, &call.name).is_some_and(has_own_timeout);
    let result = outcome.result.map(|output| in_words(&output)).map_err(|error| {
        match (&error.failure, malformed) {
            (Failure::InvalidArguments(_), Some(why)) => why,
            (Failure::Timeout(_), _) if !has_own_timeout => {
                format!("{error}. To allow more, raise `tool_timeout` under [run] in the config.")
            }
            _ => error.to_string(),
        }
    });
    let (is_error, Ok(text) | Err(text)) = (result.is_err(), result);
    let content = cut(
        if is_error { format!("Error: {text}") } else { text },
        run.limits.tool_output_chars.get(),
    );
    run.tell(Event::Result { agent: &agent, depth, call: &call, content: &content, is_error });
    (content, is_error)
}

fn arguments(call: &ToolCall) -> Result<Value, String> {
    match &call.arguments {
        Value::String(text) if text.trim().is_empty() => Ok(json!({})),
        Value::String(text) => serde_json::from_str(text).map_err(|error| {
            let text = names::shorten(text.clone(), 200);
            format!("the arguments for `{}` are not valid JSON ({error}): {text}\nCall it again with one JSON object.", call.name)
        }),
        other => Ok(other.clone()),
    }
}

fn in_words(output: &Output) -> String {
    let unseen = |what: &str, data: &[u8]| {
        format!("[{what}, {}, which you cannot be shown]", ByteSize(data.len() as u64))
    };
    let parts = output.content.iter().map(|content| match content {
        Content::Text { text } | Content::Resource { body: Body::Text(text), .. } => text.clone(),
        Content::ResourceLink { uri, name, .. } => format!("[{name}: {uri}]"),
        Content::Image { mime_type, data } | Content::Audio { mime_type, data } => {
            unseen(mime_type, data)
        }
        Content::Resource { uri, body: Body::Blob(data), .. } => unseen(uri, data),
    });
    // Some servers refuse a result with nothing in it.
    Some(parts.collect::<Vec<_>>().join("\n"))
        .filter(|text| !text.is_empty())
        .unwrap_or("[no output]".to_owned())
}

fn cut(mut text: String, limit: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(limit) {
        let whole = limit + text[end..].chars().count();
        text.truncate(end);
        text += &format!("\n[cut: these are the first {limit} of {whole} characters]");
    }
    text
}

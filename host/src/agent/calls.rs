//! Makes the calls of one of a model's turns, and puts their results into words.

use std::sync::{Arc, atomic::AtomicBool};

use bytesize::ByteSize;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Event, Message, Ready, ToolCall,
    gate::{Gate, has_own_timeout},
    order::Order,
    state::Scope,
};
use crate::{
    tool::{Body, Content, Effect, Entry, Failure, Output, names},
    view::View,
};

impl Ready {
    /// Makes the calls of one turn, and returns their results in order.
    pub(super) async fn call_all(&self, scope: &Scope, calls: &mut [ToolCall]) -> Vec<Message> {
        let (mut order, run) = (Order::default(), &scope.run);
        let view = self.view(scope.context.caller.clone());
        // With nobody to approve a change, no sub-agent can make one.
        let may_conflict = run.approver.is_some() && calls.len() > 1;
        let changing_agents =
            if may_conflict { self.subagents_that_change(&view) } else { Vec::new() };
        let changes = |entry: &Entry| {
            entry.definition().effect != Effect::Read
                || changing_agents.iter().any(|key| key == entry.key())
        };
        let running = calls.iter_mut().map(|call| {
            let entry = view.find(&call.name);
            let position = order.next(entry.is_some_and(changes));
            // A server may refuse a history with a name that it would not take for a tool.
            call.name = entry
                .map_or_else(|| names::wire_name(&call.name), |entry| entry.wire_name().to_owned());
            let mut gate = Gate {
                scope: scope.clone(),
                agent: self.name(),
                id: call.id.clone(),
                is_in_budget: run.spend(),
                position: position.clone(),
                has_admitted: AtomicBool::new(false),
            };
            gate.scope.clocks.push(Arc::default());
            run.tell(Event::Call { agent: &gate.agent, depth: scope.context.depth, call });
            let task = tokio::spawn(make_call(view.clone(), gate, call.clone()));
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

/// Returns what the model is told, and whether that is an error.
async fn make_call(view: View, gate: Gate, call: ToolCall) -> (String, bool) {
    let (run, agent) = (gate.scope.run.clone(), gate.agent.clone());
    let context = gate.scope.context.clone().with_admission(Arc::new(gate));
    let depth = context.depth;
    let (arguments, malformed) = match arguments(&call) {
        Ok(arguments) => (arguments, None),
        // As a string they fit no schema, so dispatch refuses the call and records it.
        Err(why) => (call.arguments.clone(), Some(why)),
    };
    let outcome = view.call(&call.name, arguments, &context).await;
    let has_own_timeout = view.find(&call.name).is_some_and(has_own_timeout);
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

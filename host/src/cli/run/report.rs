//! What `run` says once it has ended.

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::agent::{Answer, Event, Stop, Usage};

/// The calls of a run and of its sub-agents, in the order that they ended.
#[derive(Default)]
pub struct Calls(Mutex<Vec<Value>>);

impl Calls {
    pub fn record(&self, event: Event<'_>) {
        if let Event::Result { agent, depth, call, content, is_error } = event {
            self.0.lock().push(json!({
                "agent": agent, "depth": depth, "tool": call.name, "arguments": call.arguments,
                "result": content, "isError": is_error,
            }));
        }
    }
}

pub fn json(Answer { text, stop, usage, .. }: &Answer, calls: &Calls) -> Value {
    let usage = json!({
        "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens,
        "cachedTokens": usage.cached_tokens, "reasoningTokens": usage.reasoning_tokens,
    });
    let mut report = json!({"answer": text, "isError": *stop != Stop::Done, "calls": *calls.0.lock(), "usage": usage});
    if *stop != Stop::Done {
        report["error"] = json!({"kind": stop.name(), "message": stop.to_string()});
    }
    report
}

/// `None` if the model's server gave no counts.
pub fn tokens(usage: Usage) -> Option<String> {
    let part = |count, what| if count > 0 { format!(" ({count} {what})") } else { String::new() };
    let (cached, reasoning) =
        (part(usage.cached_tokens, "cached"), part(usage.reasoning_tokens, "reasoning"));
    (usage != Usage::default()).then(|| {
        format!("{} in{cached}, {} out{reasoning}", usage.input_tokens, usage.output_tokens)
    })
}

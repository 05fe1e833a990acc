//! OpenAI's chat completions, as the many servers that offer them speak it.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    Conversation,
    chat_calls::Calls,
    conversation::{Sent, arguments_of},
    error::Failed,
    pieces::merge,
    quirks::Quirks,
    reply::{DraftCall, Progress, Reader, count, items_of, text_of},
};
use crate::{agent::Usage, store::ToolCall};

/// Fields of a delta that say nothing that the model needs back.
const NOT_SENT_BACK: [&str; 7] =
    ["role", "index", "annotations", "audio", "channel", "token_id", "name"];
pub fn request<'a>(
    conversation: &Conversation,
    sent: impl Iterator<Item = Sent<'a>>,
    max_tokens: u32,
    quirks: Quirks,
) -> Value {
    let instructions = Some(&conversation.instructions).filter(|text| !text.is_empty());
    let mut messages =
        Vec::from_iter(instructions.map(|text| json!({"role": "system", "content": text})));
    let (mut sent, mut images, mut last_calls) = (sent.peekable(), Vec::new(), &[][..]);
    let add_question = |messages: &mut Vec<Value>, content: Value| {
        if quirks.wants_reply_after_results
            && messages.last().is_some_and(|last| last["role"] == "tool")
        {
            messages.push(json!({"role": "assistant", "content": "I have the results."}));
        }
        add_joined(messages, json!({"role": "user", "content": content}));
    };
    while let Some(message) = sent.next() {
        match message {
            Sent::User(text) => add_question(&mut messages, text.into()),
            Sent::Assistant { text, calls, attached } => {
                last_calls = calls;
                add_joined(&mut messages, assistant(text, calls, attached, quirks));
            }
            Sent::Result { id, text, images: own, .. } => {
                let mut result =
                    json!({"role": "tool", "tool_call_id": sent_id(id, quirks), "content": text});
                if let Some(call) =
                    last_calls.iter().find(|call| quirks.wants_names_on_results && call.id == id)
                {
                    result["name"] = call.name.as_str().into();
                }
                messages.push(result);
                images.extend(
                    own.iter().map(
                        |image| json!({"type": "image_url", "image_url": {"url": image.url()}}),
                    ),
                );
            }
        }
        // Only a user's message can hold an image, and it has to follow all of a turn's results.
        if !images.is_empty() && !matches!(sent.peek(), Some(Sent::Result { .. })) {
            images.insert(
                0,
                json!({"type": "text", "text": "These images are part of the tool results above."}),
            );
            add_question(&mut messages, std::mem::take(&mut images).into());
        }
    }

    let limit =
        if quirks.wants_max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    let mut body = json!({limit: max_tokens});
    body["messages"] = messages.into();
    if !quirks.refuses_stream_options {
        body["stream_options"] = json!({"include_usage": true});
    }
    if !conversation.tools.is_empty() {
        let tools = conversation.tools.iter().map(|tool| json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema}}));
        body["tools"] = tools.collect();
    }
    body
}

/// Some servers insist that roles alternate, and a thread has two questions in a row after a run
/// that failed.
fn add_joined(messages: &mut Vec<Value>, mut message: Value) {
    let parts = |content: Value| match content {
        Value::Array(parts) => parts,
        Value::Null => Vec::new(),
        text => vec![json!({"type": "text", "text": text})],
    };
    if let Some(mut last) =
        messages.pop_if(|last| last["role"] == message["role"] && last.get("tool_calls").is_none())
    {
        message["content"] = match (last["content"].take(), message["content"].take()) {
            (Value::String(first), Value::String(second)) => format!("{first}\n\n{second}").into(),
            (only, Value::Null) => only,
            (first, second) => [parts(first), parts(second)].concat().into(),
        };
    }
    messages.push(message);
}

fn sent_id(id: &str, quirks: Quirks) -> String {
    if quirks.wants_short_ids {
        blake3::hash(id.as_bytes()).to_hex()[..9].to_owned()
    } else {
        id.to_owned()
    }
}

fn assistant(text: &str, calls: &[ToolCall], attached: &Value, quirks: Quirks) -> Value {
    let with_attached =
        |attached: &Value| Value::from(attached.as_object().cloned().unwrap_or_default());
    let mut message = with_attached(&attached["message"]);
    message["role"] = "assistant".into();
    if quirks.wants_reasoning_always && message["reasoning_content"].is_null() {
        message["reasoning_content"] = "".into();
    }
    // Databricks refuses empty text beside calls.
    match message.get_mut("content") {
        _ if text.is_empty() => {}
        Some(Value::Array(parts)) => parts.push(json!({"type": "text", "text": text})),
        _ => message["content"] = text.into(),
    }
    let calls = calls.iter().enumerate().map(|(position, call)| {
        let mut sent = with_attached(&attached["calls"][position]);
        (sent["id"], sent["type"]) = (sent_id(&call.id, quirks).into(), "function".into());
        sent["function"] = json!({"name": call.name, "arguments": arguments_of(call).to_string()});
        sent
    });
    if calls.len() > 0 {
        message["tool_calls"] = calls.collect();
    }
    message
}

#[derive(Default, Serialize)]
pub struct Chunks {
    calls: Calls,
    has_streamed: bool,
    /// The fields that the provider adds to the message.
    attached: Map<String, Value>,
}

impl Reader for Chunks {
    fn read(&mut self, mut chunk: Value, progress: &mut Progress) -> Result<(), Failed> {
        if let Some(usage) = ["/usage", "/x_groq/usage", "/choices/0/usage"]
            .iter()
            .find_map(|at| chunk.pointer(at).filter(|usage| usage.is_object()))
        {
            let count = |places: &[&str]| count(usage, places).unwrap_or(0);
            progress.usage = Usage {
                input_tokens: count(&["/prompt_tokens"]),
                output_tokens: count(&["/completion_tokens"]),
                cached_tokens: count(&[
                    "/prompt_tokens_details/cached_tokens",
                    "/prompt_cache_hit_tokens",
                    "/cached_tokens",
                ]),
                cache_write_tokens: count(&["/prompt_tokens_details/cache_write_tokens"]),
                reasoning_tokens: count(&["/completion_tokens_details/reasoning_tokens"]),
            };
        }
        let choices = items_of(&mut chunk["choices"]).into_iter();
        for mut choice in choices
            .filter(|choice| choice.is_object() && choice["index"].as_u64().unwrap_or(0) == 0)
        {
            if !choice["error"].is_null() {
                return Err(Failed::in_stream(&choice));
            }
            if let Value::Object(delta) = choice["delta"].take() {
                self.has_streamed |= !delta.is_empty();
                self.read_delta(delta, progress)?;
            }
            // A server that does not stream has a whole `message`, and some that do end with one.
            if let Value::Object(mut message) = choice["message"].take() {
                message.retain(|key, _| {
                    !self.has_streamed || (key == "tool_calls" && self.calls.is_empty())
                });
                self.read_delta(message, progress)?;
            }
            progress.end(text_of(&choice["finish_reason"].take()))?;
        }
        Ok(())
    }

    fn finish(self, _: &mut Progress) -> Result<(Vec<DraftCall>, Value), Failed> {
        let (calls, own) = self.calls.finish();
        let has_any = !self.attached.is_empty() || own.iter().any(|fields| !fields.is_empty());
        Ok((
            calls,
            if has_any { json!({"message": self.attached, "calls": own}) } else { Value::Null },
        ))
    }
}

impl Chunks {
    fn read_delta(
        &mut self,
        delta: Map<String, Value>,
        progress: &mut Progress,
    ) -> Result<(), Failed> {
        for (key, value) in delta {
            match (&*key, value) {
                ("content", Value::String(text)) => progress.say(&text)?,
                ("content", Value::Array(parts)) => {
                    for part in parts {
                        match part["type"] == "text" {
                            true => progress.say(text_of(&part["text"]))?,
                            false => merge(&mut self.attached, key.clone(), json!([part])),
                        }
                    }
                }
                ("refusal", value) => progress.refusal += text_of(&value),
                ("tool_calls", Value::Array(fragments)) => {
                    fragments.into_iter().try_for_each(|fragment| self.calls.read(fragment))?
                }
                ("function_call", function @ Value::Object(_)) => {
                    self.calls.read(json!({"function": function}))?
                }
                ("content" | "tool_calls" | "function_call", _) => {}
                (key, _) if NOT_SENT_BACK.contains(&key) => {}
                (_, value) => merge(&mut self.attached, key, value),
            }
        }
        Ok(())
    }
}

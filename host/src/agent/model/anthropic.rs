//! Anthropic's messages.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Conversation,
    conversation::{Sent, arguments_of},
    error::Failed,
    events::too_long,
    quirks::Quirks,
    reply::{DraftCall, MAX_PARTS, Progress, Reader, count, text_of},
};
use crate::store::ToolCall;

pub fn cache_control() -> Value {
    json!({"type": "ephemeral"})
}

pub fn request<'a>(
    conversation: &Conversation,
    sent: impl Iterator<Item = Sent<'a>>,
    max_tokens: u32,
    quirks: Quirks,
) -> Value {
    let text_block = |text: &str| json!({"type": "text", "text": text});
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in sent {
        let is_result = matches!(message, Sent::Result { .. });
        let (role, blocks) = match message {
            Sent::User(text) => ("user", vec![text_block(&text)]),
            Sent::Assistant { text, calls, attached } => {
                ("assistant", assistant(text, calls, attached))
            }
            Sent::Result { id, text, is_error, images } => {
                let images = images.iter().map(|image| json!({"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.base64}}));
                let content = Value::from_iter([text_block(&text)].into_iter().chain(images));
                (
                    "user",
                    vec![
                        json!({"type": "tool_result", "tool_use_id": plain_id(id), "content": content, "is_error": is_error}),
                    ],
                )
            }
        };
        // The results of one turn go in one message.
        match turns.last_mut().filter(|(last, _)| is_result && *last == role) {
            Some((_, earlier)) => earlier.extend(blocks),
            None => turns.push((role, blocks)),
        }
    }

    let mut system = Vec::from_iter(
        Some(&*conversation.instructions).filter(|text| !text.trim().is_empty()).map(text_block),
    );
    let offer = conversation.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}));
    let mut tools = Vec::from_iter(offer);
    // One mark serves all of an agent's conversations. The last two requests' ends have one each,
    // since a mark finds an earlier one only within twenty blocks.
    let questions = turns.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
    let marked = questions
        .filter_map(|(_, blocks)| blocks.last_mut())
        .chain(system.last_mut().or(tools.last_mut()));
    marked
        .filter(|_| !quirks.refuses_cache_control)
        .for_each(|block| block["cache_control"] = cache_control());

    let mut body = json!({"max_tokens": max_tokens});
    let message = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", role.into()), ("content", Value::from(blocks))])
    };
    body["messages"] = turns.into_iter().map(message).collect();
    for (key, list) in
        [("system", system), ("tools", tools)].into_iter().filter(|(_, list)| !list.is_empty())
    {
        body[key] = list.into();
    }
    body
}

/// Thinking has to come back unchanged and in its place, so `attached` has all of the reply's blocks.
fn assistant(text: &str, calls: &[ToolCall], attached: &Value) -> Vec<Value> {
    let mut calls = calls.iter().map(|call| json!({"type": "tool_use", "id": plain_id(&call.id), "name": call.name, "input": arguments_of(call)}));
    let mut blocks: Vec<_> = match attached.as_array() {
        Some(blocks) => blocks
            .iter()
            .filter_map(|block| {
                if block["type"] == "tool_use" { calls.next() } else { Some(block.clone()) }
            })
            .collect(),
        None => Vec::from_iter((!text.is_empty()).then(|| json!({"type": "text", "text": text}))),
    };
    blocks.extend(calls);
    blocks
}

/// A thread may have ids from another provider, with characters that Anthropic refuses.
fn plain_id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[derive(Default, Serialize)]
pub struct Blocks {
    /// Each with its index, and the JSON of its input so far.
    blocks: Vec<(Value, Value, String)>,
    uncached_tokens: u64,
}

impl Reader for Blocks {
    fn read(&mut self, mut event: Value, progress: &mut Progress) -> Result<(), Failed> {
        let (index, delta) = (event["index"].take(), event["delta"].take());
        match text_of(&event["type"].take()) {
            "message_start" => self.read_usage(&event["message"]["usage"], progress),
            "content_block_start" if self.blocks.len() == MAX_PARTS => return Err(too_long()),
            "content_block_start" if event["content_block"].is_object() => {
                progress.say(text_of(&event["content_block"]["text"]))?;
                self.blocks.push((index, event["content_block"].take(), String::new()));
            }
            "content_block_delta" => {
                progress.say(text_of(&delta["text"]))?;
                let Some((_, block, input)) =
                    self.blocks.iter_mut().rfind(|(own, ..)| *own == index)
                else {
                    return Ok(());
                };
                *input += text_of(&delta["partial_json"]);
                for (key, more) in ["text", "thinking", "signature"]
                    .into_iter()
                    .filter_map(|key| Some((key, delta[key].as_str()?)))
                {
                    match &mut block[key] {
                        Value::String(text) => *text += more,
                        other => *other = more.into(),
                    }
                }
            }
            "message_stop" => progress.is_over = true,
            "message_delta" => {
                self.read_usage(&event["usage"], progress);
                progress.end(text_of(&delta["stop_reason"]))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self, _: &mut Progress) -> Result<(Vec<DraftCall>, Value), Failed> {
        let (mut calls, mut kept, mut has_others) = (Vec::new(), Vec::new(), false);
        for (_, mut block, input) in self.blocks {
            if let Ok(input) = crate::tool::json::parse(&input)
                && block["type"] != "tool_use"
            {
                block["input"] = input;
            }
            match text_of(&block["type"]) {
                "tool_use" => {
                    let arguments =
                        if input.is_empty() { block["input"].to_string() } else { input };
                    let [id, name] = ["id", "name"].map(|key| text_of(&block[key]).to_owned());
                    calls.push(DraftCall { id, name, arguments });
                    block = json!({"type": "tool_use"});
                }
                "text" if text_of(&block["text"]).trim().is_empty() => continue,
                kind => has_others |= kind != "text",
            }
            kept.push(block);
        }
        Ok((calls, if has_others { kept.into() } else { Value::Null }))
    }
}

impl Blocks {
    /// Each count is a total so far. The API counts cached tokens apart from the others.
    fn read_usage(&mut self, given: &Value, Progress { usage, .. }: &mut Progress) {
        for (total, place) in [
            (&mut self.uncached_tokens, "/input_tokens"),
            (&mut usage.cached_tokens, "/cache_read_input_tokens"),
            (&mut usage.cache_write_tokens, "/cache_creation_input_tokens"),
            (&mut usage.output_tokens, "/output_tokens"),
            (&mut usage.reasoning_tokens, "/output_tokens_details/thinking_tokens"),
        ] {
            *total = count(given, &[place]).unwrap_or(0).max(*total);
        }
        usage.input_tokens = self.uncached_tokens + usage.cached_tokens + usage.cache_write_tokens;
    }
}

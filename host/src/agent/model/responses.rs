//! OpenAI's Responses API. Nothing is stored with the provider, so each request has the whole history.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Conversation,
    conversation::{Sent, arguments_of},
    error::Failed,
    events::too_long,
    quirks::Quirks,
    reply::{DraftCall, MAX_PARTS, Progress, Reader, arguments_text, count, items_of, text_of},
};
use crate::{agent::Usage, store::ToolCall};

/// The API refuses a lower limit.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub fn request<'a>(
    conversation: &Conversation,
    sent: impl Iterator<Item = Sent<'a>>,
    max_tokens: u32,
    quirks: Quirks,
) -> Value {
    let items = sent.flat_map(|message| match message {
        Sent::User(text) => vec![json!({"role": "user", "content": text})],
        Sent::Assistant { text, calls, attached } => assistant(text, calls, attached),
        Sent::Result { id, text, images, .. } => {
            let parts =
                images.iter().map(|image| json!({"type": "input_image", "image_url": image.url()}));
            let output = match images {
                [] => Value::from(text),
                _ => {
                    [json!({"type": "input_text", "text": text})].into_iter().chain(parts).collect()
                }
            };
            vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
        }
    });
    let mut body = json!({"max_output_tokens": max_tokens.max(MIN_OUTPUT_TOKENS), "store": false});
    body["input"] = items.collect();
    if !conversation.instructions.is_empty() {
        body["instructions"] = conversation.instructions.as_str().into();
    }
    if !quirks.refuses_encrypted_reasoning {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    if !conversation.tools.is_empty() {
        // `strict` is on unless it is switched off, and would make every argument required.
        let tools = conversation.tools.iter().map(|tool| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false}));
        body["tools"] = tools.collect();
    }
    body
}

/// `attached` has all of the reply's items, with its calls lacking what `calls` has.
fn assistant(text: &str, calls: &[ToolCall], attached: &Value) -> Vec<Value> {
    let said = (!text.is_empty()).then(|| json!({"role": "assistant", "content": text}));
    let plain =
        || said.into_iter().chain(calls.iter().map(|_| json!({"type": "function_call"}))).collect();
    let mut items: Vec<_> = attached.as_array().cloned().unwrap_or_else(plain);
    for (item, call) in items.iter_mut().filter(|item| item["type"] == "function_call").zip(calls) {
        (item["call_id"], item["name"]) = (call.id.as_str().into(), call.name.as_str().into());
        item["arguments"] = arguments_of(call).to_string().into();
    }
    items
}

#[derive(Serialize)]
pub struct Items {
    items: Vec<Value>,
    max_tokens: Option<u64>,
}

impl Reader for Items {
    fn read(&mut self, mut event: Value, progress: &mut Progress) -> Result<(), Failed> {
        match text_of(&event["type"].take()) {
            "response.output_item.added"
                if event["item"]["type"] == "message" && !progress.text.is_empty() =>
            {
                progress.say("\n\n")
            }
            "response.output_text.delta" => progress.say(text_of(&event["delta"])),
            "response.output_item.added" if event["item"]["call_id"].is_string() => {
                self.put(event["item"].take())
            }
            "response.output_item.done" => self.put(event["item"].take()),
            // Some servers never send the item again once its arguments are done.
            kind @ ("response.function_call_arguments.delta"
            | "response.function_call_arguments.done") => {
                let is_meant = |item: &&mut Value| {
                    item["type"] == "function_call"
                        && (item["id"] == event["item_id"] || item["id"].is_null())
                };
                match self.items.iter_mut().rfind(is_meant).map(|call| &mut call["arguments"]) {
                    Some(Value::String(text)) if kind.ends_with("delta") => {
                        *text += text_of(&event["delta"])
                    }
                    Some(arguments) => {
                        *arguments = event
                            [if kind.ends_with("delta") { "delta" } else { "arguments" }]
                        .take()
                    }
                    None => {}
                }
                Ok(())
            }
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => self
                .read_end(event["response"].take(), kind.trim_start_matches("response."), progress),
            // A server that does not stream.
            "" if event["object"] == "response" => self.read_end(event, "", progress),
            _ => Ok(()),
        }
    }

    fn finish(self, progress: &mut Progress) -> Result<(Vec<DraftCall>, Value), Failed> {
        let (mut calls, mut kept, was_streamed) =
            (Vec::new(), Vec::new(), !progress.text.is_empty());
        for mut item in self.items.into_iter().filter(Value::is_object) {
            for part in item["content"].as_array().into_iter().flatten() {
                progress.refusal += text_of(&part["refusal"]);
                if part["type"] == "output_text" && !was_streamed {
                    progress.say(text_of(&part["text"]))?;
                }
            }
            if item["type"] == "function_call" {
                let [id, name, arguments] =
                    ["call_id", "name", "arguments"].map(|key| arguments_text(&item[key].take()));
                calls.push(DraftCall { id, name, arguments });
            }
            item.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            kept.push(item);
        }
        // Without its content, reasoning is only a name for something that was not stored.
        let is_lost = |item: &Value| {
            item["type"] == "reasoning"
                && item["encrypted_content"].is_null()
                && item["content"][0].is_null()
        };
        let lacks_text =
            !progress.text.is_empty() && !kept.iter().any(|item| item["type"] == "message");
        Ok((calls, if lacks_text || kept.iter().any(is_lost) { Value::Null } else { kept.into() }))
    }
}

impl Items {
    pub fn up_to(max_tokens: Option<u64>) -> Self {
        Self { items: Vec::new(), max_tokens }
    }
    /// Adds an item, in place of the form in which it was announced.
    fn put(&mut self, item: Value) -> Result<(), Failed> {
        let is_same =
            |known: &Value| !item["call_id"].is_null() && known["call_id"] == item["call_id"];
        match self.items.iter().rposition(is_same) {
            Some(position) => self.items[position] = item,
            None if self.items.len() == MAX_PARTS => return Err(too_long()),
            None => self.items.push(item),
        }
        Ok(())
    }

    fn read_end(
        &mut self,
        mut response: Value,
        status: &str,
        progress: &mut Progress,
    ) -> Result<(), Failed> {
        progress.is_over = true;
        let count = |place| count(&response["usage"], &[place]).unwrap_or(0);
        progress.usage = Usage {
            input_tokens: count("/input_tokens"),
            output_tokens: count("/output_tokens"),
            cached_tokens: count("/input_tokens_details/cached_tokens"),
            cache_write_tokens: count("/input_tokens_details/cache_write_tokens"),
            reasoning_tokens: count("/output_tokens_details/reasoning_tokens"),
        };
        if !response["error"].is_null() {
            return Err(Failed::in_stream(&json!({"error": response["error"]})));
        }
        // Some servers leave the items out here, and others send no event for each.
        if let Some(items) = response
            .get_mut("output")
            .map(items_of)
            .filter(|items| !items.is_empty() && count_calls(items) >= count_calls(&self.items))
        {
            self.items = items;
        }
        if self.items.len() > MAX_PARTS {
            return Err(too_long());
        }
        // llama.cpp calls a reply `completed` even when it has cut it.
        if self.max_tokens == Some(progress.usage.output_tokens) {
            progress.end("length")?;
        }
        progress.end(
            response["incomplete_details"]["reason"]
                .as_str()
                .or(response["status"].as_str())
                .unwrap_or(status),
        )
    }
}

fn count_calls(items: &[Value]) -> usize {
    items.iter().filter(|item| item["type"] == "function_call").count()
}

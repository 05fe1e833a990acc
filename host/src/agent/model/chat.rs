//! OpenAI's chat completions, as the many servers that offer them speak it.

use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{
    Conversation,
    conversation::{Sent, arguments_of},
    error::Failed,
    events::too_long,
    quirks::Quirks,
    reply::{DraftCall, MAX_PARTS, Progress, Reader, count, items_of, text_of},
};
use crate::{agent::Usage, store::ToolCall};

/// Fields of a delta that say nothing that the model needs back.
const NOT_SENT_BACK: [&str; 7] =
    ["role", "index", "annotations", "audio", "channel", "token_id", "name"];
/// Fields whose text comes in pieces. Any other that is repeated replaces the earlier one.
const STREAMED: [&str; 6] =
    ["reasoning_content", "reasoning", "reasoning_text", "thinking", "text", "summary"];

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
        messages.push(json!({"role": "user", "content": content}));
    };
    while let Some(message) = sent.next() {
        match message {
            Sent::User(text) => add_question(&mut messages, text.into()),
            Sent::Assistant { text, calls, attached } => {
                last_calls = calls;
                messages.push(assistant(text, calls, attached));
            }
            Sent::Result { id, text, images: own, .. } => {
                let mut result = json!({"role": "tool", "tool_call_id": id, "content": text});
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

fn assistant(text: &str, calls: &[ToolCall], attached: &Value) -> Value {
    let with_attached =
        |attached: &Value| Value::from(attached.as_object().cloned().unwrap_or_default());
    let mut message = with_attached(&attached["message"]);
    message["role"] = "assistant".into();
    // Databricks refuses empty text beside calls.
    match message.get_mut("content") {
        _ if text.is_empty() => {}
        Some(Value::Array(parts)) => parts.push(json!({"type": "text", "text": text})),
        _ => message["content"] = text.into(),
    }
    let calls = calls.iter().enumerate().map(|(position, call)| {
        let mut sent = with_attached(&attached["calls"][position]);
        (sent["id"], sent["type"]) = (call.id.as_str().into(), "function".into());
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
    calls: Vec<PartialCall>,
    /// The fields that the provider adds to the message.
    attached: Map<String, Value>,
}

#[derive(Default, Serialize)]
struct PartialCall {
    index: Option<u64>,
    call: DraftCall,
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
            // A server that does not stream has a whole `message`.
            if let Value::Object(delta) =
                choice[if choice["delta"].is_null() { "message" } else { "delta" }].clone()
            {
                self.read_delta(delta, progress)?;
            }
            progress.end(text_of(&choice["finish_reason"].take()))?;
        }
        Ok(())
    }

    fn finish(self, _: &mut Progress) -> Result<(Vec<DraftCall>, Value), Failed> {
        let is_real = |partial: &PartialCall| {
            !(partial.call.name.is_empty() && partial.call.arguments.is_empty())
        };
        let (calls, own): (Vec<_>, Vec<_>) = self
            .calls
            .into_iter()
            .filter(is_real)
            .map(|partial| (partial.call, partial.attached))
            .unzip();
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
                    fragments.into_iter().try_for_each(|fragment| self.read_call(fragment))?
                }
                ("function_call", function @ Value::Object(_)) => {
                    self.read_call(json!({"function": function}))?
                }
                ("content" | "tool_calls" | "function_call", _) => {}
                (key, _) if NOT_SENT_BACK.contains(&key) => {}
                (_, value) => merge(&mut self.attached, key, value),
            }
        }
        Ok(())
    }

    /// Adds a fragment to the call that it belongs to. Servers leave `index` or `id` out, give all
    /// calls the same one, or give each fragment its own.
    fn read_call(&mut self, fragment: Value) -> Result<(), Failed> {
        let Value::Object(mut fields) = fragment else { return Ok(()) };
        let [index, id, function, _] = ["index", "id", "function", "type"]
            .map(|key| fields.shift_remove(key).unwrap_or_default());
        let (index, id, name) = (index.as_u64(), text_of(&id), text_of(&function["name"]));
        let arguments = match &function["arguments"] {
            object @ Value::Object(_) => object.to_string(),
            other => text_of(other).to_owned(),
        };

        let last_where = |holds: &dyn Fn(&PartialCall) -> bool| self.calls.iter().rposition(holds);
        let at_index = |other: &PartialCall| index.is_none() || other.index == index;
        let found = last_where(&|other| at_index(other) && !id.is_empty() && other.call.id == id)
            .or_else(|| last_where(&at_index))
            .or_else(|| last_where(&|_| name.is_empty() && id.is_empty()));
        let position = match found
            .filter(|&position| !starts_another(&self.calls[position].call, id, name, &arguments))
        {
            Some(position) => position,
            None if self.calls.len() == MAX_PARTS => return Err(too_long()),
            None => {
                self.calls.push(PartialCall { index, ..PartialCall::default() });
                self.calls.len() - 1
            }
        };

        let PartialCall { call, attached, .. } = &mut self.calls[position];
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        if call.name != name {
            call.name += name;
        }
        // Some servers begin with `{}`, and some end with the whole call again.
        let is_repeat = !name.is_empty() && call.arguments == arguments && is_whole(&arguments);
        if is_repeat || (call.arguments == "{}" && !arguments.trim().is_empty()) {
            call.arguments.clear();
        }
        call.arguments += &arguments;
        fields.into_iter().for_each(|(key, value)| merge(attached, key, value));
        Ok(())
    }
}

/// Whether a fragment with these fields is a new call, and not more of `call`.
fn starts_another(call: &DraftCall, id: &str, name: &str, arguments: &str) -> bool {
    let has_other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
    // A call with an id may have its name, or all of itself, sent again.
    let is_same_again = !call.id.is_empty()
        && call.name == name
        && (call.arguments == "{}" || ["", &*call.arguments].contains(&arguments));
    !name.is_empty()
        && !call.name.is_empty()
        && (has_other_id || (!is_same_again && is_whole(&call.arguments)))
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

/// Adds a piece of a field to what has come of it so far.
fn merge(fields: &mut Map<String, Value>, key: String, piece: Value) {
    match (fields.get_mut(&key), piece) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more))
            if STREAMED.contains(&&*key) || more.is_empty() =>
        {
            *text += &more
        }
        (Some(Value::Object(inner)), Value::Object(more)) => {
            more.into_iter().for_each(|(key, piece)| merge(inner, key, piece))
        }
        (Some(Value::Array(items)), Value::Array(more)) => {
            for item in more {
                // Encrypted reasoning comes whole, and each piece of other reasoning repeats its kind.
                let continues = |last: &&mut Value| {
                    last["type"] == item["type"]
                        && last["index"] == item["index"]
                        && item["data"].is_null()
                };
                match (items.last_mut().filter(continues).and_then(Value::as_object_mut), item) {
                    (Some(last), Value::Object(more)) => {
                        more.into_iter().for_each(|(key, piece)| merge(last, key, piece))
                    }
                    (_, item) => items.push(item),
                }
            }
        }
        (_, piece) => _ = fields.insert(key, piece),
    }
}

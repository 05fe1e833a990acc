//! The `input` of `/invocations`: text, or a conversation in the form of OpenAI's Responses API.

use serde_json::Value;

use crate::agent::Message;

/// Items that a client copies from an earlier response. They may be of sub-agents, so only the
/// messages around them count.
const CALL_ITEMS: [&str; 4] =
    ["function_call", "function_call_output", "mcp_approval_request", "reasoning"];

/// The earlier messages, and the user's last one.
pub fn read(input: Value) -> Result<(Vec<Message>, String), String> {
    let items = match input {
        Value::String(text) => return Ok((Vec::new(), text)),
        Value::Array(items) => items,
        _ => return Err("`input` has to be text, or a list of messages".to_owned()),
    };
    let messages = items
        .iter()
        .enumerate()
        .filter(|(_, item)| !CALL_ITEMS.iter().any(|kind| item["type"] == *kind));
    let messages = messages
        .map(|(position, item)| message(item).map_err(|why| format!("`input[{position}]` {why}")));
    let mut history = messages.collect::<Result<Vec<_>, _>>()?;
    match history.pop() {
        Some(Message::User { content }) => Ok((history, content)),
        _ => Err("`input` has to end with a message from the user".to_owned()),
    }
}

fn message(item: &Value) -> Result<Message, &'static str> {
    let text_of = |part: &Value| {
        let is_text =
            ["input_text", "output_text", "text"].iter().any(|kind| part["type"] == *kind);
        part["text"].as_str().filter(|_| is_text).map(str::to_owned)
    };
    let content = match &item["content"] {
        Value::String(text) => Some(text.clone()),
        Value::Array(parts) => {
            parts.iter().map(text_of).collect::<Option<Vec<_>>>().map(|texts| texts.join("\n"))
        }
        _ => None,
    };
    let content = content.ok_or("needs a `content` that is text, or a list of text parts")?;
    match item["role"].as_str() {
        Some("assistant") => {
            Ok(Message::Assistant { content, tool_calls: Vec::new(), attached: None })
        }
        // The agent's file has its instructions, and a caller cannot speak with their authority.
        Some("user" | "system" | "developer") if !content.trim().is_empty() => {
            Ok(Message::User { content })
        }
        Some("user" | "system" | "developer") => Err("has to say something"),
        _ => Err("needs a `role` of `user`, `assistant`, `system` or `developer`"),
    }
}

//! Reads a stored message, however deep the arguments of its calls are.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Message, ToolCall};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawAssistantMessage<'a> {
    content: String,
    #[serde(borrow)]
    tool_calls: Vec<RawToolCall<'a>>,
}

#[derive(Deserialize)]
struct RawToolCall<'a> {
    id: String,
    name: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
}

/// serde_json writes any depth but reads only 127 levels, of which a message takes three. If a
/// message does not parse, its arguments are parsed separately. Arguments that are still too deep
/// are returned as JSON text.
pub fn read_message(text: &str) -> serde_json::Result<Message> {
    serde_json::from_str(text).or_else(|error| {
        let RawAssistantMessage { content, tool_calls } =
            serde_json::from_str(text).map_err(|_| error)?;
        let calls = tool_calls.into_iter().map(|RawToolCall { id, name, arguments }| {
            let json = arguments.get();
            let arguments = serde_json::from_str(json).unwrap_or_else(|_| Value::from(json));
            ToolCall { id, name, arguments }
        });
        Ok(Message::Assistant { content, tool_calls: calls.collect(), attached: None })
    })
}

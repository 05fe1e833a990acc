//! Provider-neutral messages. Threads store this JSON, so changes must be backward compatible.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// JSON parsers commonly stop at 128 levels, and messages and requests add levels of their own.
const MAX_ARGUMENT_DEPTH: usize = 100;

/// One turn of a conversation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    User {
        /// The text.
        content: String,
    },
    /// What the model said.
    Assistant {
        /// The text.
        content: String,
        /// The model's tool calls. Their results are in the following messages.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<ToolCall>,
        /// What the provider attached to the reply, such as signed reasoning. A store has to keep it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attached: Option<Attached>,
    },
    /// The result of a tool call.
    Tool {
        /// The call that this answers.
        tool_call_id: String,
        /// The text.
        content: String,
        /// Whether the call failed or was refused.
        is_error: bool,
    },
}

/// A model's request for a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique in its conversation, and in its run.
    pub id: String,
    /// The tool's wire name.
    pub name: String,
    /// Normally an object, but may be whatever the model wrote. Arguments nested more than 100
    /// levels deep are kept as JSON text.
    pub arguments: Value,
}

/// Data that a model needs back with its reply. It means nothing to any other model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attached {
    pub(crate) model: String,
    pub(crate) data: Value,
}

/// Whether `arguments` is nested so deeply that a message containing it might not parse.
pub fn is_too_deep(arguments: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        let inside = |child| exceeds(child, levels - 1);
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(inside),
            Value::Object(fields) => levels == 0 || fields.values().any(inside),
            _ => false,
        }
    }
    exceeds(arguments, MAX_ARGUMENT_DEPTH)
}

//! Joins the pieces of a field that a provider streams.

use serde_json::{Map, Value};

/// Fields whose text comes in pieces. Any other that is repeated replaces the earlier one.
const STREAMED: [&str; 6] =
    ["reasoning_content", "reasoning", "reasoning_text", "thinking", "text", "summary"];

/// Adds a piece of a field to what has come of it so far.
pub fn merge(fields: &mut Map<String, Value>, key: String, piece: Value) {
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

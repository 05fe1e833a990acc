//! Rewrites a schema so that each of its subschemas is behind a gate that can stop the check.
//!
//! A subschema `S` becomes `{"if": {GATE: …}, "then": S}`. While the gates are open that means the
//! same as `S`. Once they close, no subschema is entered.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    BY_NAME, DATA,
    bounds::{pattern_states, patterns_of},
};

pub const GATE: &str = "x-toolcrib-gate";
/// Keywords whose errors each hold a copy of the keyword's value.
const QUOTED: [&str; 4] = ["const", "enum", "not", "required"];

/// What a subschema costs, without the subschemas in it.
#[derive(Default, Serialize, Deserialize)]
pub struct Cost {
    /// The steps that its patterns may take for each byte of a string or of a property's name.
    pub states: usize,
    /// How many of its own values its errors may hold.
    pub quoted: usize,
}

pub fn add_gates(original: &Value) -> Value {
    let mut gated = gate(original, original);
    for keyword in ["$schema", "$id"] {
        if let Some(value) =
            gated["then"].as_object_mut().and_then(|root| root.shift_remove(keyword))
        {
            gated[keyword] = value;
        }
    }
    gated
}

fn gate(value: &Value, root: &Value) -> Value {
    let schema = match value {
        Value::Object(schema) => schema,
        Value::Array(schemas) => return schemas.iter().map(|schema| gate(schema, root)).collect(),
        other => return other.clone(),
    };
    let gate_inside = |(keyword, value): (&String, &Value)| {
        let value = match (keyword.as_str(), value) {
            (keyword, _) if DATA.contains(&keyword) => value.clone(),
            ("$ref", Value::String(target)) => relocate(target, root).into(),
            (keyword, Value::Object(named)) if BY_NAME.contains(&keyword) => {
                named.iter().map(|(name, schema)| (name, gate(schema, root))).collect()
            }
            _ => gate(value, root),
        };
        (keyword.clone(), value)
    };
    let cost = Cost {
        states: patterns_of(value).map(pattern_states).sum(),
        quoted: QUOTED.iter().filter_map(|keyword| schema.get(*keyword)).map(size_of).sum(),
    };
    let mut gated = json!({"if": {GATE: cost}});
    gated["then"] = Map::from_iter(schema.iter().map(gate_inside)).into();
    gated
}

/// Rewrites a `$ref` to lead to its target's gate.
fn relocate(target: &str, root: &Value) -> String {
    let pointer = percent_decode_str(target.trim_start_matches('#')).decode_utf8_lossy();
    let (mut moved, mut value, mut is_schema) = ("#".to_owned(), root, true);
    for segment in pointer.split('/').skip(1) {
        let is_gated = is_schema && value.is_object();
        moved += if is_gated { "/then/" } else { "/" };
        moved.extend(utf8_percent_encode(segment, NON_ALPHANUMERIC));
        value = value.pointer(&format!("/{segment}")).unwrap_or(&Value::Null);
        is_schema = !(is_gated && BY_NAME.contains(&segment));
    }
    moved
}

/// The number of values in `value`, with one more for each 64 bytes of text.
pub fn size_of(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(size_of).sum(),
        Value::Object(members) => {
            members.iter().map(|(name, value)| 1 + name.len() / 64 + size_of(value)).sum()
        }
        _ => 0,
    }
}

//! Rewrites a schema so that each of its subschemas is behind a gate that can stop the check.
//!
//! A subschema `S` becomes `{"allOf": [{METER: …}, {"if": {GATE: …}, "then": S}]}`. While the gates
//! are open that means the same as `S`. Once they close, no subschema is entered. The meter is paid
//! only where the validator collects errors, before it collects those of `S`.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    BY_NAME, DATA,
    bounds::{children, pattern_states, patterns_of},
};

pub const GATE: &str = "x-toolcrib-gate";
pub const METER: &str = "x-toolcrib-meter";
/// Where `S` is in its replacement.
const INSIDE: &str = "/allOf/1/then";

/// The most that one subschema's own errors can hold.
#[derive(Default, Serialize, Deserialize)]
pub struct ErrorCost {
    /// How many there can be, whatever the value is.
    pub errors: usize,
    /// How many more there can be for each of the value's items or members.
    pub errors_per_child: usize,
    /// How many of the subschema's own values they can quote.
    pub quoted: usize,
    /// Whether one can list the value's names, or its items.
    pub lists_names: bool,
    pub lists_items: bool,
}

impl ErrorCost {
    fn of(schema: &Value) -> Self {
        let sum = |keywords: &[&str]| {
            keywords
                .iter()
                .filter_map(|keyword| schema.get(keyword))
                .map(count_values)
                .sum::<usize>()
        };
        // The schema `false` gets no gate.
        let falses = |keywords: &[&str]| {
            let values = keywords.iter().map(|keyword| &schema[keyword]);
            values
                .flat_map(|value| children(value).chain([value]))
                .filter(|value| **value == false)
                .count()
        };
        let named = ["dependentRequired", "dependencies"]
            .into_iter()
            .flat_map(|keyword| children(&schema[keyword]));
        let required: usize =
            named.chain([&schema["required"]]).filter_map(Value::as_array).map(Vec::len).sum();
        Self {
            errors: 1
                + required
                + falses(&[
                    "allOf",
                    "anyOf",
                    "oneOf",
                    "properties",
                    "prefixItems",
                    "dependentSchemas",
                    "dependencies",
                ]),
            errors_per_child: falses(&[
                "items",
                "additionalItems",
                "patternProperties",
                "propertyNames",
            ]),
            quoted: sum(&["const", "enum", "not"]),
            lists_names: schema["additionalProperties"] == false
                || schema.get("unevaluatedProperties").is_some(),
            lists_items: schema.get("unevaluatedItems").is_some(),
        }
    }
}

pub fn add_gates(original: &Value) -> Value {
    let mut gated = gate(original, original);
    for keyword in ["$schema", "$id"] {
        if let Some(value) = gated
            .pointer_mut(INSIDE)
            .and_then(Value::as_object_mut)
            .and_then(|root| root.shift_remove(keyword))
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
    let states: usize = patterns_of(value).map(pattern_states).sum();
    let mut gated = json!({"allOf": [{METER: ErrorCost::of(value)}, {"if": {GATE: states}}]});
    gated["allOf"][1]["then"] = Map::from_iter(schema.iter().map(gate_inside)).into();
    gated
}

/// Rewrites a `$ref` to lead to its target's gate.
fn relocate(target: &str, root: &Value) -> String {
    let pointer = percent_decode_str(target.trim_start_matches('#')).decode_utf8_lossy();
    let (mut moved, mut value, mut is_schema) = ("#".to_owned(), root, true);
    for segment in pointer.split('/').skip(1) {
        let is_gated = is_schema && value.is_object();
        moved.extend([if is_gated { INSIDE } else { "" }, "/"]);
        moved.extend(utf8_percent_encode(segment, NON_ALPHANUMERIC));
        value = value.pointer(&format!("/{segment}")).unwrap_or(&Value::Null);
        is_schema = !(is_gated && BY_NAME.contains(&segment));
    }
    moved
}

/// The number of values in `value`, with one more for each 64 bytes of text.
pub fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(count_values).sum(),
        Value::Object(members) => {
            members.iter().map(|(name, value)| 1 + name.len() / 64 + count_values(value)).sum()
        }
        _ => 0,
    }
}

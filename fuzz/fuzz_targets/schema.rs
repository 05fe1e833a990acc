//! An input that starts with `{` is a schema and then values, as JSON. Any other input steers a
//! generator, because mutated text is seldom a valid schema.

#![no_main]

use libfuzzer_sys::{
    arbitrary::{Result, Unstructured},
    fuzz_target,
};
use serde_json::{Deserializer, Map, Value, json};
use toolcrib::fuzzing::{check_arguments, fits, input_schema, unchecked_schema};

const NAMES: [&str; 3] = ["a", "b", "not"];
const TYPES: [&str; 7] = ["object", "array", "string", "integer", "number", "boolean", "null"];

fuzz_target!(|input: &[u8]| {
    let documents = match input {
        [b'{', ..] => Deserializer::from_slice(input).into_iter().map_while(|v| v.ok()).collect(),
        _ => generate(&mut Unstructured::new(input)).unwrap_or_default(),
    };
    if let [schema, values @ ..] = &documents[..] {
        check(schema, values);
    }
});

fn check(original: &Value, values: &[Value]) {
    let Some(schema) = input_schema(&original.to_string()) else { return };
    let rewritten = Value::Object((**schema.portable()).clone());
    assert!(rewritten["type"] == "object" && rewritten["properties"].is_object());
    for keyword in ["allOf", "anyOf", "oneOf", "$ref", "enum", "not"] {
        assert!(rewritten.get(keyword).is_none(), "{keyword} is at the root of {rewritten}");
    }
    if let Err(error) = jsonschema::validator_for(&rewritten) {
        panic!("the portable schema is not valid: {error}\n{original}\n{rewritten}");
    }

    let (plain, portable) =
        (jsonschema::validator_for(original), unchecked_schema(schema.portable()));
    // Draft 7 ignores the keywords beside a `$ref`, and the rewrite does not.
    let is_read_alike = original.get("$schema").is_none() || !original.to_string().contains("$ref");
    for value in values.iter().filter(|value| value.is_object()) {
        let checked = check_arguments(&schema, value);
        // Past the budget, the plain validator might never finish.
        let Some(is_valid) = fits(&schema, value) else { continue };
        if let Ok(plain) = &plain {
            assert_eq!(is_valid, plain.is_valid(value), "budgets changed it\n{original}\n{value}");
        }
        if is_valid {
            assert_eq!(checked.as_ref(), Some(value), "valid arguments changed\n{original}");
            assert!(
                !is_read_alike || fits(&portable, value) != Some(false),
                "the portable schema refuses more\n{original}\n{rewritten}\n{value}"
            );
        } else if let Some(coerced) = checked {
            assert_ne!(fits(&schema, &coerced), Some(false), "{original}\n{value}\n{coerced}");
        }
    }
}

/// A schema, followed by values that use the same few names.
fn generate(input: &mut Unstructured) -> Result<Vec<Value>> {
    let mut root = keywords(input, 3)?;
    root["type"] = "object".into();
    if input.ratio(1, 8)? && !input.is_empty() {
        root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    }
    let mut places = Vec::new();
    find_objects(&root, String::new(), &mut places);
    for place in &places {
        if let Some(target) = root.pointer_mut(&format!("{place}/$ref")) {
            *target = format!("#{}", input.choose(&places)?).into();
        }
    }
    let mut documents = vec![root, json!({})];
    while !input.is_empty() && documents.len() < 8 {
        documents.push(by_name(input, |input| value(input, 2))?);
    }
    Ok(documents)
}

/// Collects the JSON pointer of each object in `value`.
fn find_objects(value: &Value, pointer: String, found: &mut Vec<String>) {
    for (name, child) in value.as_object().into_iter().flatten() {
        find_objects(child, format!("{pointer}/{name}"), found);
    }
    for (position, child) in value.as_array().into_iter().flatten().enumerate() {
        find_objects(child, format!("{pointer}/{position}"), found);
    }
    found.extend(value.is_object().then_some(pointer));
}

fn keywords(input: &mut Unstructured, depth: u8) -> Result<Value> {
    let subschema = |input: &mut Unstructured| match input.int_in_range(0..=7)? {
        0 => Ok(true.into()),
        1 => Ok(false.into()),
        _ => keywords(input, depth - 1),
    };
    let mut schema = Map::new();
    for _ in 0..input.int_in_range(0..=3)? {
        let (names, content): (&[&str], _) = match input
            .int_in_range(0..=if depth == 0 { 5 } else { 11 })?
        {
            0 => (&["type"], json!(input.choose(&TYPES)?)),
            1 => (&["$ref"], json!("#")),
            2 => (&["required"], json!([input.choose(&NAMES)?])),
            3 => (&["const", "default"], value(input, 1)?),
            4 => (&["enum"], json!([value(input, 1)?, 7])),
            5 => (&["minimum", "minItems", "maxContains", "maxProperties"], json!(1)),
            6 => (&["properties"], by_name(input, subschema)?),
            7 => (&["$defs", "patternProperties", "dependentSchemas"], by_name(input, subschema)?),
            8 => (&["allOf", "anyOf", "oneOf", "prefixItems"], {
                let count = input.int_in_range(1..=3)?;
                (0..count).map(|_| subschema(input)).collect::<Result<_>>()?
            }),
            9 => (&["not", "if", "then", "else", "propertyNames"], subschema(input)?),
            10 => (&["items", "contains", "unevaluatedItems"], subschema(input)?),
            _ => (&["additionalProperties", "unevaluatedProperties"], subschema(input)?),
        };
        schema.insert(input.choose(names)?.to_string(), content);
    }
    Ok(schema.into())
}

fn value(input: &mut Unstructured, depth: u8) -> Result<Value> {
    let inner = |input: &mut Unstructured| value(input, depth - 1);
    match input.int_in_range(0..=if depth == 0 { 6 } else { 10 })? {
        7 | 8 => (0..input.int_in_range(0..=2)?).map(|_| inner(input)).collect(),
        9 | 10 => by_name(input, inner),
        scalar => Ok(json!([null, true, 1, 1.5, "a", "7", "[\"1\"]"])[scalar].take()),
    }
}

/// An object with some of the `NAMES`.
fn by_name(
    input: &mut Unstructured,
    content: impl Fn(&mut Unstructured) -> Result<Value>,
) -> Result<Value> {
    let chosen: u8 = input.arbitrary()?;
    let names = NAMES.into_iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
    names.map(|(_, name)| Ok((name, content(input)?))).collect()
}

//! Rewrites schema constructs that clients are known to reject. One bad schema can make a client
//! drop all of a server's tools.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{BY_NAME, DATA};

type Object = Map<String, Value>;

const TYPES: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Model APIs refuse these at the root too.
const NOT_AT_THE_ROOT: [&str; 2] = ["enum", "not"];
/// What these apply to depends on which other subschemas accept the value.
const UNEVALUATED: [&str; 2] = ["unevaluatedProperties", "unevaluatedItems"];
/// Limits the subschemas visited to infer one type, since references may form a loop.
const MAX_VISITS: usize = 64;

pub fn of(original: &Object) -> Object {
    let (document, mut root) = (Value::Object(original.clone()), original.clone());
    flatten(&mut root, &document, &mut MAX_VISITS.pow(2));
    root.retain(|keyword, _| !NOT_AT_THE_ROOT.contains(&keyword.as_str()));
    if COMBINERS.iter().chain(&["$ref"]).any(|keyword| original.contains_key(*keyword)) {
        root.shift_remove("unevaluatedProperties");
    }
    root.insert("type".to_owned(), "object".into());
    root.entry("properties").or_insert(json!({}));
    keep_ref_targets(&mut root, original);
    fix_for_clients(&mut root, &document);
    walk(&mut root, &[], &mut relocate_ref);
    if has_loosened_parts(original) {
        // Anything loosened inside these would make the whole stricter.
        walk(&mut root, &["not", "if"], &mut drop_inverting_keywords);
        let rewritten = Value::Object(root.clone());
        walk(&mut root, &[], &mut |schema| drop_dangling_ref(schema, &rewritten));
    }
    root
}

/// Calls `visit` on `schema` and then on its subschemas, except those under a `skipped` keyword.
fn walk(schema: &mut Object, skipped: &[&str], visit: &mut impl FnMut(&mut Object)) {
    visit(schema);
    for (keyword, value) in schema {
        let keyword = keyword.as_str();
        let children: Vec<_> = match value {
            _ if DATA.contains(&keyword) || skipped.contains(&keyword) => continue,
            _ if ["default", "examples"].contains(&keyword) => continue,
            Value::Object(named) if BY_NAME.contains(&keyword) => named.values_mut().collect(),
            Value::Array(list) => list.iter_mut().collect(),
            one => vec![one],
        };
        for child in children.into_iter().filter_map(Value::as_object_mut) {
            walk(child, skipped, visit);
        }
    }
}

/// Whether a subschema may accept more after the rewrite. Those for arrays may, and so may a
/// reference to the root or to a part that the root loses.
fn has_loosened_parts(original: &Object) -> bool {
    let is_kept = |target: &str| {
        let mut kept = ["$defs", "definitions", "properties"].iter().chain(&COMBINERS);
        kept.any(|keyword| target.starts_with(&format!("#/{keyword}/")))
    };
    let mut found = false;
    walk(&mut original.clone(), &[], &mut |schema| {
        found |= schema.contains_key("prefixItems")
            || schema.contains_key("unevaluatedItems")
            || schema.get("$ref").and_then(Value::as_str).is_some_and(|target| !is_kept(target));
    });
    found
}

/// Removes the keywords that may refuse a value because a subschema now accepts it.
fn drop_inverting_keywords(schema: &mut Object) {
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(branches);
    }
    schema.retain(|keyword, value| match keyword.as_str() {
        "not" | "if" => !value.to_string().contains("\"$ref\""),
        keyword => keyword != "maxContains" && !UNEVALUATED.contains(&keyword),
    });
}

fn drop_dangling_ref(schema: &mut Object, document: &Value) {
    let is_pointer = |target: &Value| target.as_str().is_some_and(|text| text.starts_with("#/"));
    if schema.get("$ref").is_some_and(|to| is_pointer(to) && resolve(to, document).is_null()) {
        schema.shift_remove("$ref");
    }
}

/// Replaces `$ref`, `allOf`, `anyOf` and `oneOf` with the merged properties of their subschemas.
fn flatten(schema: &mut Object, document: &Value, visits_left: &mut usize) {
    let reference =
        schema.shift_remove("$ref").map(|target| ("allOf", json!([resolve(&target, document)])));
    let combined = COMBINERS.map(|keyword| Some((keyword, schema.shift_remove(keyword)?)));
    for (keyword, branches) in reference.into_iter().chain(combined.into_iter().flatten()) {
        let branches = branches.as_array().into_iter().flatten();
        let mut branches: Vec<Object> =
            branches.map(|branch| branch.as_object().cloned().unwrap_or_default()).collect();
        for branch in &mut branches {
            match visits_left.checked_sub(1 + usize::from(branch.contains_key("$ref")) * MAX_VISITS)
            {
                Some(left) => *visits_left = left,
                None => branch.clear(),
            }
            flatten(branch, document, visits_left);
        }
        merge(schema, &branches, keyword == "allOf");
    }
}

fn merge(schema: &mut Object, branches: &[Object], is_all_of: bool) {
    let mut choices = Object::new();
    for (name, property) in branches.iter().flat_map(properties) {
        if let Value::Array(seen) = choices.entry(name).or_insert(json!([]))
            && !seen.contains(property)
        {
            seen.push(property.clone());
        }
    }
    let mut merged =
        schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, mut seen) in choices {
        // A branch that does not mention a property allows any value for it.
        let is_open = |branch: &Object| {
            !properties(branch).any(|(other, _)| *other == name)
                && (branch.get("additionalProperties") != Some(&Value::Bool(false))
                    || branch.contains_key("patternProperties"))
        };
        if let (Value::Array(seen), true) = (&mut seen, !is_all_of && branches.iter().any(is_open))
        {
            seen.push(json!({}));
        }
        let property = if seen.get(1).is_some() { json!({"anyOf": seen}) } else { seen[0].take() };
        merged.entry(name).or_insert(property);
    }
    schema.insert("properties".to_owned(), merged.into());

    let mut names = required(schema).to_vec();
    for name in branches.iter().flat_map(required) {
        let is_certain = is_all_of || branches.iter().all(|branch| required(branch).contains(name));
        if is_certain && !names.contains(name) {
            names.push(name.clone());
        }
    }
    if !names.is_empty() {
        schema.insert("required".to_owned(), names.into());
    }
}

fn properties(schema: &Object) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

fn required(schema: &Object) -> &[Value] {
    schema.get("required").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Copies a combiner that `flatten` removed from the root to `$defs`, if a `$ref` points into it.
fn keep_ref_targets(root: &mut Object, original: &Object) {
    let text = json!(original).to_string();
    for keyword in COMBINERS.into_iter().filter(|keyword| text.contains(&format!("\"#/{keyword}/")))
    {
        if let (Value::Object(kept), Some(branches)) =
            (root.entry("$defs").or_insert(json!({})), original.get(keyword))
        {
            kept.insert(format!("root-{keyword}"), json!({keyword: branches}));
        }
    }
}

/// Points a `$ref` at the copy that `keep_ref_targets` made.
fn relocate_ref(schema: &mut Object) {
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && let Some(keyword) =
            COMBINERS.iter().find(|keyword| target.starts_with(&format!("#/{keyword}/")))
    {
        *target = format!("#/$defs/root-{keyword}{}", &target[1..]);
    }
}

fn fix_for_clients(schema: &mut Object, document: &Value) {
    let has_type = |name: &str| {
        schema.get("type").is_some_and(|ty| {
            ty == name || ty.as_array().is_some_and(|all| all.contains(&name.into()))
        })
    };
    let (is_array, is_number) = (has_type("array"), has_type("integer") || has_type("number"));
    // Clients on older drafts apply `items` to every item, even those under `prefixItems`.
    if (is_array && !schema.contains_key("items")) || schema.contains_key("prefixItems") {
        schema.insert("items".to_owned(), json!({}));
    }
    // Numeric formats such as `uint32` are not standard JSON Schema.
    if is_number {
        schema.shift_remove("format");
    }
    for (keyword, value) in schema {
        let children: Vec<_> = match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => named.values_mut().collect(),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(list)) => {
                list.iter_mut().collect()
            }
            ("items", one) | ("additionalProperties", one @ Value::Object(_)) => vec![one],
            _ => continue,
        };
        for child in children {
            if let Value::Bool(accepts) = *child {
                *child = if accepts { json!({}) } else { json!({"not": {}}) };
            }
            if keyword == "properties" && child.is_object() && child.get("type").is_none() {
                let types = types_of(child, document, &mut { MAX_VISITS }).unwrap_or(TYPES.into());
                child["type"] = if let [only] = types[..] { only.into() } else { types.into() };
            }
            child.as_object_mut().into_iter().for_each(|child| fix_for_clients(child, document));
        }
    }
}

/// The types that `schema` allows, or `None` if it may allow any.
fn types_of(
    schema: &Value,
    document: &Value,
    visits_left: &mut usize,
) -> Option<Vec<&'static str>> {
    *visits_left = visits_left.checked_sub(1)?;
    let list = |keyword: &str| {
        schema.get(keyword).map(|value| match value {
            Value::Array(values) if keyword != "const" => values.as_slice(),
            one => std::slice::from_ref(one),
        })
    };
    let found: Vec<&str> = if let Some(names) = list("type") {
        names.iter().filter_map(Value::as_str).collect()
    } else if let Some(values) = list("const").or(list("enum")) {
        values.iter().map(type_of).collect()
    } else if let Some(target) = schema.get("$ref") {
        return types_of(resolve(target, document), document, visits_left);
    } else if let Some(branches) = list("anyOf").or(list("oneOf")) {
        let each = branches.iter().map(|branch| types_of(branch, document, visits_left));
        each.collect::<Option<Vec<_>>>()?.concat()
    } else {
        return list("allOf")?.iter().find_map(|branch| types_of(branch, document, visits_left));
    };
    let is_found =
        |name: &&str| found.contains(name) && !(*name == "integer" && found.contains(&"number"));
    Some(["integer"].into_iter().chain(TYPES).filter(is_found).collect())
        .filter(|types: &Vec<_>| !types.is_empty())
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn resolve<'a>(reference: &Value, document: &'a Value) -> &'a Value {
    let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
    let pointer = pointer.map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
    pointer.and_then(|pointer| document.pointer(&pointer)).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn portable(schema: &Value) -> Value {
        of(schema.as_object().unwrap()).into()
    }

    #[test]
    fn a_union_at_the_root_becomes_one_object() {
        let branch = |kind: &str, size: &str| {
            json!({
                "properties": {"kind": {"const": kind}, size: {"type": "integer", "format": "uint32"}},
                "required": ["kind", size],
                "additionalProperties": false,
            })
        };
        let schema = json!({"oneOf": [branch("circle", "radius"), branch("square", "side")]});
        let expected = json!({
            "type": "object",
            "properties": {
                "kind": {"type": "string", "anyOf": [{"const": "circle"}, {"const": "square"}]},
                "radius": {"type": "integer"},
                "side": {"type": "integer"},
            },
            "required": ["kind"],
        });
        assert_eq!(portable(&schema), expected);
    }

    #[test]
    fn references_may_loop_or_lead_into_what_is_flattened() {
        let schema = json!({
            "$defs": {"loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]}},
            "allOf": [{"properties": {"a": {"type": "string"}}}, {"$ref": "#/$defs/loop"}],
            "properties": {"b": {"$ref": "#/allOf/0/properties/a"}, "c": {"$ref": "#/$defs/loop"}},
        });
        let schema = portable(&schema);
        let b = &schema["properties"]["b"];
        assert_eq!(
            (&b["type"], resolve(&b["$ref"], &schema)),
            (&json!("string"), &json!({"type": "string"}))
        );
        assert_eq!(schema["properties"]["c"]["type"], json!(TYPES));
    }

    #[test]
    fn a_rewritten_part_makes_no_other_part_refuse_a_valid_value() {
        let to = |target: &str| json!({"$ref": target});
        let with_a = |schema: Value| json!({"properties": {"a": schema}});
        let tuple = json!({"prefixItems": [true], "items": false});
        for (original, value) in [
            // References to parts that are moved or removed.
            (json!({"allOf": [{}], "dependentSchemas": {"a": to("#/allOf/0")}}), json!({"a": 1})),
            (
                json!({"not": {"type": "null"}, "properties": {"a": to("#/not")}}),
                json!({"a": null}),
            ),
            // Keywords that refuse more when a subschema accepts more.
            (
                json!({"anyOf": [{"maxProperties": 1}], "properties": {"a": {"not": to("#")}}}),
                json!({"a": {"b": 1, "c": 2}}),
            ),
            (
                json!({"$defs": {"t": tuple}, "properties": {"a": {"if": to("#/$defs/t"), "then": false}}}),
                json!({"a": [1, 2]}),
            ),
            (
                json!({"properties": {"a": {"oneOf": [tuple, {"minItems": 2}]}, "b": to("#/properties/a/oneOf/1")}}),
                json!({"a": [1, 2]}),
            ),
            // What the branches at the root allow beyond their `properties`.
            (
                json!({"allOf": [{"additionalProperties": true}], "unevaluatedProperties": false}),
                json!({"a": 1}),
            ),
            (
                json!({"anyOf": [
                    with_a(json!({"type": "null"})),
                    {"patternProperties": {"a": true}, "additionalProperties": false},
                ]}),
                json!({"a": 1}),
            ),
        ] {
            for schema in [portable(&original), original] {
                let validator = jsonschema::validator_for(&schema);
                assert!(validator.is_ok_and(|validator| validator.is_valid(&value)), "{schema}");
            }
        }
    }

    #[test]
    fn a_reference_may_be_percent_encoded() {
        let schema = json!({
            "$defs": {"Id<T>": {"type": "string"}},
            "properties": {"a": {"$ref": "#/$defs/Id%3CT%3E"}, "b": {"$ref": "#"}},
        });
        let expected = json!({"$ref": "#/$defs/Id%3CT%3E", "type": "string"});
        assert_eq!(portable(&schema)["properties"]["a"], expected);
    }

    fn random_value(random: &mut Rng, depth: u32) -> Value {
        match random.u32(..if depth == 0 { 5 } else { 7 }) {
            5 => (0..random.u32(..3)).map(|_| random_value(random, depth - 1)).collect(),
            6 => random_object(random, |random| random_value(random, depth - 1)),
            scalar => json!([null, true, 1, 1.5, "a"])[scalar as usize].take(),
        }
    }

    fn random_object(random: &mut Rng, value: impl Fn(&mut Rng) -> Value) -> Value {
        let names: Vec<_> = ["a", "b"].into_iter().filter(|_| random.bool()).collect();
        names.into_iter().map(|name| (name, value(random))).collect()
    }

    fn random_schema(random: &mut Rng, depth: u32) -> Value {
        let inner = |random: &mut Rng| random_schema(random, depth - 1);
        match random.u32(..if depth == 0 { 4 } else { 9 }) {
            0 => random.bool().into(),
            1 => json!({"type": TYPES[random.usize(..6)]}),
            2 => json!({"enum": [random_value(random, 1), 7]}),
            3 => json!({"const": random_value(random, 1)}),
            4 => json!({"type": "array", "prefixItems": [inner(random)], "items": inner(random)}),
            5 => json!({COMBINERS[random.usize(..3)]: [inner(random), inner(random)]}),
            6 => json!({"properties": random_object(random, inner), "required": ["a"]}),
            _ => {
                json!({"properties": random_object(random, inner), "additionalProperties": random.bool()})
            }
        }
    }

    fn assert_is_accepted(schema: &Value) {
        assert!(schema.is_object(), "{schema}");
        assert!(
            !schema["type"].to_string().contains("array") || schema["items"].is_object(),
            "{schema}"
        );
        for (_, property) in properties(schema.as_object().unwrap()) {
            assert!(property.get("type").is_some(), "{schema}");
            assert_is_accepted(property);
        }
        let lists = COMBINERS
            .iter()
            .chain(&["prefixItems"])
            .filter_map(|keyword| schema[keyword].as_array());
        lists.flatten().chain(schema.get("items")).for_each(assert_is_accepted);
    }

    #[test]
    fn any_schema_becomes_one_that_clients_take_and_that_refuses_no_more() {
        let (mut random, mut fitting) = (Rng::with_seed(6), 0);
        for _ in 0..1000 {
            let branches = [random_schema(&mut random, 3), random_schema(&mut random, 3)];
            let original = json!({"type": "object", COMBINERS[random.usize(..3)]: branches});
            let portable = portable(&original);
            assert_is_accepted(&portable);
            assert!(COMBINERS.iter().all(|keyword| portable.get(keyword).is_none()));
            let [strict, lenient] =
                [&original, &portable].map(|schema| jsonschema::validator_for(schema).unwrap());
            for _ in 0..30 {
                let value = random_object(&mut random, |random| random_value(random, 2));
                fitting += u32::from(strict.is_valid(&value));
                assert!(
                    !strict.is_valid(&value) || lenient.is_valid(&value),
                    "{original}\n{portable}\n{value}"
                );
            }
        }
        assert!(fitting > 1000);
    }
}

//! Rewrites schema constructs that clients are known to reject. One bad schema can make a client
//! drop all of a server's tools.

use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

const TYPES: [&str; 6] = ["string", "number", "boolean", "object", "array", "null"];
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Model APIs refuse these at the root too.
const NOT_AT_THE_ROOT: [&str; 2] = ["enum", "not"];
/// Limits the subschemas visited to infer one type, since references may form a loop.
const MAX_VISITS: usize = 64;

pub fn of(original: &Object) -> Object {
    let (document, mut root) = (Value::Object(original.clone()), original.clone());
    flatten(&mut root, &document, &mut MAX_VISITS.pow(2));
    root.retain(|keyword, _| !NOT_AT_THE_ROOT.contains(&keyword.as_str()));
    root.insert("type".to_owned(), "object".into());
    root.entry("properties").or_insert(json!({}));
    keep_ref_targets(&mut root, original);
    // Tuples are loosened below, so a value may then match two `oneOf` branches instead of one.
    let text = document.to_string();
    fix_for_clients(
        &mut root,
        &document,
        text.contains("\"prefixItems\"") && !text.contains("/oneOf/"),
    );
    root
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
                && branch.get("additionalProperties") != Some(&Value::Bool(false))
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

fn fix_for_clients(schema: &mut Object, document: &Value, may_overlap: bool) {
    if let Some(branches) = may_overlap.then(|| schema.shift_remove("oneOf")).flatten() {
        schema.entry("anyOf").or_insert(branches);
    }
    if let Some(Value::String(target)) = schema.get_mut("$ref")
        && let Some(keyword) =
            COMBINERS.iter().find(|keyword| target.starts_with(&format!("#/{keyword}/")))
    {
        *target = format!("#/$defs/root-{keyword}{}", &target[1..]);
    }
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
            child
                .as_object_mut()
                .into_iter()
                .for_each(|child| fix_for_clients(child, document, may_overlap));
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
    pointer.and_then(|pointer| document.pointer(pointer)).unwrap_or(&Value::Null)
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

//! Refuses schemas that would cost the host too much to compile.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{BY_NAME, DATA, SchemaError};

/// Levels in the schema and in all that it refers to. Compiling recurses through them.
const MAX_LEVELS: usize = 128;
const MAX_PATTERNS: usize = 64;

pub fn check(root: &Value) -> Result<(), SchemaError> {
    let mut census = Census::default();
    census.visit(root, true)?;
    if census.patterns > MAX_PATTERNS {
        return Err(SchemaError::TooLarge(MAX_PATTERNS, "patterns"));
    }
    let mut total = levels(root);
    for target in census.targets {
        let pointer =
            target.strip_prefix('#').map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
        let part = pointer
            .filter(|pointer| leads_to_a_schema(pointer))
            .and_then(|pointer| root.pointer(&pointer));
        total += levels(part.ok_or_else(|| SchemaError::BadReference(target.to_owned()))?);
    }
    if total > MAX_LEVELS {
        return Err(SchemaError::TooLarge(
            MAX_LEVELS,
            "levels of nesting, counting those behind each `$ref`",
        ));
    }
    Ok(())
}

/// Data and maps of names have no tolls, so nothing may run them as schemas.
fn leads_to_a_schema(pointer: &str) -> bool {
    let mut segments = pointer.split('/');
    while let Some(keyword) = segments.next() {
        if DATA.contains(&keyword) || (BY_NAME.contains(&keyword) && segments.next().is_none()) {
            return false;
        }
    }
    true
}

#[derive(Default)]
struct Census<'a> {
    targets: BTreeSet<&'a str>,
    patterns: usize,
}

impl<'a> Census<'a> {
    fn visit(&mut self, value: &'a Value, is_root: bool) -> Result<(), SchemaError> {
        // These change where a reference leads.
        for keyword in ["$id", "$dynamicRef", "$recursiveRef"] {
            if value[keyword].is_string() && !(keyword == "$id" && is_root) {
                return Err(SchemaError::Unsupported(keyword));
            }
        }
        // Tolls need `if`, which came with draft 7.
        if value["$schema"]
            .as_str()
            .is_some_and(|draft| draft.contains("draft-04") || draft.contains("draft-06"))
        {
            return Err(SchemaError::Unsupported("a draft before 7"));
        }
        self.targets.extend(value["$ref"].as_str());
        self.patterns += usize::from(value["pattern"].is_string())
            + children(&value["patternProperties"]).count();
        children(value).try_for_each(|child| self.visit(child, false))
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|object| object.values()))
}

fn levels(value: &Value) -> usize {
    usize::from(value.is_object()) + children(value).map(levels).max().unwrap_or(0)
}

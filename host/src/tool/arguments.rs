//! Checks a call's arguments before any guest starts.

use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind},
};
use serde_json::{Map, Value};

use super::{
    Failure, Schema,
    names::{Suggestion, shorten},
    schema::Checker,
};

const MAX_REPORTED: usize = 5;
const MAX_QUOTED: usize = 60;
/// The first round may parse a string into an array or object. The second coerces its contents.
const COERCION_ROUNDS: usize = 2;

/// Validates the arguments, coercing them in place where needed, and returns their JSON text.
pub fn check(schema: &Schema, arguments: &mut Value, limit: u64) -> Result<String, Failure> {
    if arguments.is_null() {
        *arguments = Value::Object(Map::new());
    }
    let checker =
        schema.checker().map_err(|error| Failure::Failed(format!("its schema {error}")))?;
    let mut rounds = 0..COERCION_ROUNDS;
    loop {
        let json = to_json(arguments);
        if json.len() as u64 > limit {
            return Err(Failure::ArgumentsTooLarge(limit));
        }
        let problem = match checker.fits(arguments, json.len()) {
            Some(true) => return Ok(json),
            Some(false) if rounds.next().is_some() && coerce(checker, arguments) => continue,
            Some(false) => {
                let errors = checker.errors(arguments);
                let problems = errors.iter().take(MAX_REPORTED).map(|error| explain(schema, error));
                problems
                    .reduce(|all, next| format!("{all}; {next}"))
                    .unwrap_or("they do not fit its schema".to_owned())
            }
            None => {
                "checking them against its schema costs too much. Send less, or nest it less deeply"
                    .to_owned()
            }
        };
        return Err(Failure::InvalidArguments(problem));
    }
}

fn to_json(value: &Value) -> String {
    // `Value::to_string` goes through `fmt`, which is slower.
    serde_json::to_string(value).unwrap_or_default()
}

/// Converts `"5"` to `5` and `"true"` to `true` where the schema rejects a string, since models and
/// command lines often send strings. Returns whether anything changed.
fn coerce(checker: &Checker, arguments: &mut Value) -> bool {
    let mut coercions = Vec::new();
    for error in checker.errors(arguments) {
        collect_coercions(&error, &mut coercions);
    }
    let changed = !coercions.is_empty();
    for (pointer, coerced) in coercions {
        if let Some(value) = arguments.pointer_mut(&pointer) {
            *value = coerced;
        }
    }
    changed
}

fn collect_coercions(error: &ValidationError, coercions: &mut Vec<(String, Value)>) {
    let parsed = || serde_json::from_str::<Value>(error.instance().as_str()?).ok();
    let coerced = match error.kind() {
        ValidationErrorKind::Type { kind } => parsed().filter(|value| has_type(value, kind)),
        ValidationErrorKind::Enum { options } => parsed()
            .filter(|value| options.as_array().is_some_and(|options| options.contains(value))),
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            context.iter().flatten().for_each(|error| collect_coercions(error, coercions));
            None
        }
        _ => None,
    };
    coercions.extend(coerced.map(|coerced| (error.instance_path().to_string(), coerced)));
}

fn has_type(value: &Value, expected: &TypeKind) -> bool {
    let allows = |ty| match expected {
        TypeKind::Single(single) => *single == ty,
        TypeKind::Multiple(set) => set.contains(ty),
    };
    allows(JsonType::from(value)) || (value.is_i64() || value.is_u64()) && allows(JsonType::Integer)
}

fn explain(schema: &Schema, error: &ValidationError) -> String {
    let path = path_of(error);
    let within =
        |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    match error.kind() {
        ValidationErrorKind::Required { property: Value::String(name) } => {
            format!("`{}` is missing", within(name))
        }
        ValidationErrorKind::AdditionalProperties { unexpected }
            if path.is_empty() && !unexpected.is_empty() =>
        {
            let name = shorten(unexpected[0].clone(), MAX_QUOTED);
            let suggestion = Suggestion::new(&name, schema.properties().map(|(name, _)| name));
            format!("`{name}` is not known ({})", suggestion.to_string().trim_end_matches('.'))
        }
        _ => {
            let problem = error.masked_with(shorten(to_json(error.instance()), MAX_QUOTED));
            if path.is_empty() { problem.to_string() } else { format!("`{path}`: {problem}") }
        }
    }
}

/// Where an error is, such as `order.items[2].id`.
fn path_of(error: &ValidationError) -> String {
    use jsonschema::paths::LocationSegment::{Index, Property};
    let mut path = String::new();
    for segment in error.instance_path() {
        path += &match segment {
            Index(index) => format!("[{index}]"),
            Property(name) if path.is_empty() => name.into_owned(),
            Property(name) => format!(".{name}"),
        };
    }
    path
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn checked(mut arguments: Value) -> Result<String, String> {
        let schema = json!({
            "type": "object",
            "additionalProperties": false,
            "properties": {
                "count": {"type": "integer"},
                "name": {"type": "string"},
                "either": {"type": ["string", "integer"]},
                "loud": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
                "items": {"type": "array", "items": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
            },
        });
        let schema = Schema::for_input(&schema.to_string()).unwrap();
        check(&schema, &mut arguments, 200).map_err(|failure| failure.to_string())
    }

    #[test]
    fn strings_are_read_as_values_only_where_no_string_fits() {
        let arguments = json!({"count": "5", "name": "5", "either": "5", "loud": "true", "items": r#"[{"id": "7"}]"#});
        let expected = r#"{"count":5,"name":"5","either":"5","loud":true,"items":[{"id":7}]}"#;
        assert_eq!(checked(arguments).unwrap(), expected);
        assert_eq!(checked(Value::Null).unwrap(), "{}");
    }

    #[test]
    fn errors_say_where_and_why() {
        for (arguments, expected) in [
            (json!({"count": "5.5"}), r#"`count`: "5.5" is not of type "integer""#),
            (json!({"items": [{"id": 1}, {}]}), "`items[1].id` is missing"),
            (json!({"cuont": 1}), "`cuont` is not known (Did you mean `count`?)"),
            (json!([1]), r#"[1] is not of type "object""#),
        ] {
            assert_eq!(
                checked(arguments).unwrap_err(),
                format!("got invalid arguments: {expected}")
            );
        }
    }

    #[test]
    fn large_arguments_are_refused() {
        let error = checked(json!({"name": "x".repeat(200)})).unwrap_err();
        assert_eq!(error, "got arguments larger than its limit of 200 B");
    }
}

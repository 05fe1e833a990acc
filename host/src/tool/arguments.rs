//! Checks a call's arguments before any guest starts.

use std::{collections::BTreeMap, time::Duration};

use jsonschema::{
    JsonType, ValidationError,
    error::{TypeKind, ValidationErrorKind},
};
use serde_json::{Map, Value};

use super::{
    Failure, Schema, json,
    names::{Suggestion, shorten},
    schema::{Effort, Errors, Spent, count_values},
};

const MAX_REPORTED: usize = 5;
const MAX_QUOTED: usize = 60;
/// The first round may parse a string into an array or object. The second coerces its contents.
const COERCION_ROUNDS: usize = 2;
/// In arguments too large to list all errors, each round coerces only the first.
const SINGLE_COERCIONS: usize = 16;

/// A check is first tried on the calling task, if the arguments are small, with this much effort.
const QUICK_BYTES: usize = 256 << 10;
const QUICK_VALUES: usize = 8 << 10;
const QUICK_TIME: Duration = Duration::from_millis(1);
const QUICK_MATCH_STEPS: usize = 200_000;
/// For arguments of up to `SMALL_BYTES`, this many subschemas are quick whatever they are.
const QUICK_STEPS: usize = 256;
const SMALL_BYTES: usize = 4 << 10;
/// At worst, this many take a few seconds.
const MAX_MATCH_STEPS: usize = 500_000_000;

/// Why a check gave no text.
enum Unchecked {
    Failed(Failure),
    Spent(Spent),
}

impl From<Spent> for Unchecked {
    fn from(spent: Spent) -> Self {
        Self::Spent(spent)
    }
}

/// Validates the arguments, coercing them in place where needed, and returns their JSON text. It
/// gives up on a pass over them that takes longer than `timeout`.
pub fn check(
    schema: &Schema,
    arguments: &mut Value,
    limit: u64,
    timeout: Duration,
) -> Result<String, Failure> {
    let effort = Effort { time: timeout, untimed_steps: 0, match_steps: MAX_MATCH_STEPS };
    try_check(schema, arguments, limit, usize::MAX, effort).map_err(|why| match why {
        Unchecked::Failed(failure) => failure,
        Unchecked::Spent(Spent::Time) => Failure::Timeout(timeout),
        Unchecked::Spent(_) => Failure::InvalidArguments(
            "checking them against its schema costs too much. Send less, or nest it less deeply"
                .to_owned(),
        ),
    })
}

/// Like [`check`], but gives `None` if that would hold up other tasks.
pub fn check_quickly(
    schema: &Schema,
    arguments: &mut Value,
    limit: u64,
) -> Option<Result<String, Failure>> {
    let effort =
        Effort { time: QUICK_TIME, untimed_steps: QUICK_STEPS, match_steps: QUICK_MATCH_STEPS };
    if !schema.has_quick_checker() || count_values(arguments) > QUICK_VALUES {
        return None;
    }
    match try_check(schema, arguments, limit, QUICK_BYTES, effort) {
        Ok(json) => Some(Ok(json)),
        Err(Unchecked::Failed(failure)) => Some(Err(failure)),
        Err(Unchecked::Spent(_)) => None,
    }
}

fn try_check(
    schema: &Schema,
    arguments: &mut Value,
    limit: u64,
    most_bytes: usize,
    effort: Effort,
) -> Result<String, Unchecked> {
    if arguments.is_null() {
        *arguments = Value::Object(Map::new());
    }
    let bad_schema = |error| Unchecked::Failed(Failure::Failed(format!("its schema {error}")));
    let (checker, mut rounds) = (schema.checker().map_err(bad_schema)?, 0);
    loop {
        let json = to_json(arguments);
        if json.len() as u64 > limit {
            return Err(Unchecked::Failed(Failure::ArgumentsTooLarge(limit)));
        }
        if json.len() > most_bytes {
            return Err(Spent::Time.into());
        }
        let untimed_steps = if json.len() <= SMALL_BYTES { effort.untimed_steps } else { 0 };
        let effort = Effort { untimed_steps, ..effort };
        if checker.fits(arguments, json.len(), effort)? {
            return Ok(json);
        }
        let Errors { list: errors, is_complete } = checker.errors(arguments, json.len(), effort)?;
        rounds += 1;
        let most_rounds = if is_complete { COERCION_ROUNDS } else { SINGLE_COERCIONS };
        let allowed = json::request_allowance(json.len(), usize::MAX);
        let memory_left = json::weigh(json.as_bytes(), 1, allowed).map_or(0, |used| allowed - used);
        let mut coercions = Coercions { values: BTreeMap::new(), memory_left };
        errors.iter().for_each(|error| coercions.collect(error));
        if coercions.values.is_empty() || rounds > most_rounds {
            let problems = errors.iter().take(MAX_REPORTED).map(|error| explain(schema, error));
            let problem = problems.reduce(|all, next| format!("{all}; {next}"));
            let mut problem = problem.unwrap_or("they do not fit its schema".to_owned());
            if !is_complete && !coercions.values.is_empty() {
                problem +=
                    ". There are too many such strings to convert, so send them as JSON values";
            }
            return Err(Unchecked::Failed(Failure::InvalidArguments(problem)));
        }
        drop(errors);
        for (pointer, coerced) in coercions.values {
            if let Some(value) = arguments.pointer_mut(&pointer) {
                *value = coerced;
            }
        }
    }
}

fn to_json(value: &Value) -> String {
    // `Value::to_string` goes through `fmt`, which is slower.
    serde_json::to_string(value).unwrap_or_default()
}

/// Converts `"5"` to `5` and `"true"` to `true` where the schema rejects a string, since models and
/// command lines often send strings.
struct Coercions {
    /// The new values, by JSON pointer.
    values: BTreeMap<String, Value>,
    memory_left: usize,
}

impl Coercions {
    fn collect(&mut self, error: &ValidationError) {
        let coerced = match error.kind() {
            ValidationErrorKind::Type { kind } => {
                self.parse(error).filter(|value| has_type(value, kind))
            }
            ValidationErrorKind::Enum { options } => self
                .parse(error)
                .filter(|value| options.as_array().is_some_and(|options| options.contains(value))),
            ValidationErrorKind::AnyOf { context }
            | ValidationErrorKind::OneOfNotValid { context } => {
                context.iter().flatten().for_each(|error| self.collect(error));
                None
            }
            _ => None,
        };
        self.values.extend(coerced.map(|coerced| (error.instance_path().to_string(), coerced)));
    }

    fn parse(&mut self, error: &ValidationError) -> Option<Value> {
        let text = error.instance().as_str()?;
        let weight = json::weigh(text.as_bytes(), 1, self.memory_left);
        self.memory_left =
            weight.as_ref().map_or(0, |weight| self.memory_left.saturating_sub(*weight));
        serde_json::from_str(weight.map(|_| text).ok()?).ok()
    }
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
        check(&schema, &mut arguments, 200, Duration::MAX).map_err(|failure| failure.to_string())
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
    fn what_is_too_much_to_coerce_is_refused() {
        let schema = json!({"type": "object", "properties": {"x": {"type": "array", "items": {"type": "integer"}}}});
        let schema = Schema::for_input(&schema.to_string()).unwrap();
        let check = |mut arguments| check(&schema, &mut arguments, u64::MAX, Duration::MAX);
        let many = check(json!({"x": vec!["1"; 14_000]})).unwrap_err();
        assert!(many.to_string().contains("too many such strings"), "{many}");

        let list = json!(vec![0; 40_000]);
        check(json!({"x": list.to_string()})).unwrap();
        check(json!({"x": list.to_string(), "beside": list})).unwrap_err();
    }

    #[test]
    fn large_arguments_are_refused() {
        let error = checked(json!({"name": "x".repeat(200)})).unwrap_err();
        assert_eq!(error, "got arguments larger than its limit of 200 B");
    }
}

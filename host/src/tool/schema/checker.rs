//! Checks values against a schema, on a budget.
//!
//! A schema can make a validator take exponential time, or recurse until the stack overflows. So
//! each subschema is behind a [gate](super::gates), and all gates close once the budget is spent.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use jsonschema::{Keyword, ValidationError, Validator};
use serde::Deserialize;
use serde_json::Value;

use super::{
    SchemaError,
    gates::{Cost, GATE, add_gates, size_of},
};

/// One check may enter this many subschemas, plus `STEPS_PER_BYTE` for each byte of the value.
const BASE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 16;
/// The validator collects every error. Listing them has a budget in values, of which each
/// subschema takes `VALUES_PER_ERROR`.
const ERROR_VALUES: usize = 250_000;
const VALUES_PER_ERROR: usize = 8;
const STACK_BYTES: usize = 384 << 10;
/// With any of these in a schema, errors may hold copies of the value or be as many as its items.
const COPYING: [&str; 6] = [
    "\"anyOf\"",
    "\"oneOf\"",
    "\"patternProperties\"",
    "\"propertyNames\"",
    "\"items\":false",
    "Items\":false",
];

/// How long a check may take.
#[derive(Clone, Copy)]
pub struct Effort {
    pub time: Duration,
    /// This many subschemas without a pattern are entered whatever the time, so that a small check
    /// ends in the same way on a busy machine.
    pub untimed_steps: usize,
    /// The most steps that one pattern may need, since a match cannot be interrupted.
    pub match_steps: usize,
}

/// Why a check was given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spent {
    /// No effort would be enough.
    Steps,
    Time,
    MatchSteps,
}

#[derive(Clone, Copy)]
struct Budget {
    left: Result<usize, Spent>,
    effort: Effort,
    /// When the first timed step was taken.
    started: Option<Instant>,
    task: Task,
    stack_start: usize,
}

#[derive(Clone, Copy)]
enum Task {
    Check,
    ListErrors { copies_values: bool },
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct Checker {
    validator: Validator,
    copies_values: bool,
}

impl Checker {
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        let gate = |cost: &Value| Box::new(Gate(Cost::deserialize(cost).unwrap_or_default()));
        let options = super::options().with_keyword(GATE, move |_, cost, _| Ok(gate(cost)));
        let (validator, text) = (super::compile(options, &add_gates(&schema))?, schema.to_string());
        Ok(Self { validator, copies_values: COPYING.iter().any(|words| text.contains(words)) })
    }

    /// Whether `value`, of `size` bytes, is valid.
    pub fn fits(&self, value: &Value, size: usize, effort: Effort) -> Result<bool, Spent> {
        let steps = BASE_STEPS + size * STEPS_PER_BYTE;
        let (fits, left) = on_budget(steps, effort, Task::Check, || self.validator.is_valid(value));
        left.map(|_| fits)
    }

    /// The first errors, which are all of them unless they are very many.
    pub fn errors<'a>(
        &'a self,
        value: &'a Value,
        effort: Effort,
    ) -> Result<Vec<ValidationError<'a>>, Spent> {
        let task = Task::ListErrors { copies_values: self.copies_values };
        match on_budget(ERROR_VALUES, effort, task, || self.validator.iter_errors(value).collect())
        {
            (errors, Ok(_) | Err(Spent::Steps)) => Ok(errors),
            (_, Err(spent)) => Err(spent),
        }
    }
}

fn on_budget<T>(
    steps: usize,
    effort: Effort,
    task: Task,
    work: impl FnOnce() -> T,
) -> (T, Result<usize, Spent>) {
    BUDGET.set(Some(Budget {
        left: Ok(steps),
        effort,
        started: None,
        task,
        stack_start: stack_position(),
    }));
    (work(), BUDGET.take().map_or(Err(Spent::Steps), |budget| budget.left))
}

fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

struct Gate(Cost);

impl Gate {
    /// What is left of the budget after entering the subschema with `value`.
    fn pay(&self, budget: &mut Budget, value: &Value) -> Result<usize, Spent> {
        let (left, Cost { states, quoted }) = (budget.left?, &self.0);
        if budget.stack_start.abs_diff(stack_position()) > STACK_BYTES {
            return Err(Spent::Steps);
        }
        if budget.effort.untimed_steps > 0 && *states == 0 {
            budget.effort.untimed_steps -= 1;
        } else if budget.started.get_or_insert_with(Instant::now).elapsed() > budget.effort.time {
            return Err(Spent::Time);
        }
        let matched_bytes = match value {
            Value::String(text) => text.len(),
            Value::Object(members) if *states > 0 => members.keys().map(String::len).sum(),
            _ => 0,
        };
        if matched_bytes.saturating_mul(*states) > budget.effort.match_steps {
            return Err(Spent::MatchSteps);
        }
        let cost = match budget.task {
            Task::Check => 1,
            Task::ListErrors { copies_values: false } => VALUES_PER_ERROR + quoted,
            Task::ListErrors { copies_values: true } => VALUES_PER_ERROR + quoted + size_of(value),
        };
        left.checked_sub(cost).ok_or(Spent::Steps)
    }
}

impl<'i> Keyword<'i> for Gate {
    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(mut budget) = BUDGET.get() else { return true };
        let left = self.pay(&mut budget, value);
        BUDGET.set(Some(Budget { left, ..budget }));
        left.is_ok()
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(value)
            .then_some(())
            .ok_or_else(|| ValidationError::custom("the budget is spent"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn budget_checks_do_not_change_results() {
        let schema = json!({
            "properties": {
                "enum": {"anyOf": [{"type": "integer"}, {"required": ["x"], "type": "object"}]},
                "again": {"$ref": "#/properties/enum/anyOf/0"},
                "fixed": {"const": {"required": ["x"]}},
                "tree": {"$ref": "#"},
            },
            "allOf": [{"properties": {"extra": {"not": {"oneOf": [{"type": "null"}, {"type": "string"}]}}}}],
            "dependentRequired": {"required": ["again"]},
            "unevaluatedProperties": false,
        });
        let (plain, budgeted) =
            (jsonschema::validator_for(&schema).unwrap(), Checker::new(schema).unwrap());
        let leaves = [
            json!(1),
            json!("a"),
            json!({}),
            json!({"x": 1}),
            json!({"required": ["x"]}),
            json!({"again": "a"}),
        ];
        for key in ["enum", "again", "fixed", "tree", "extra", "required", "other"] {
            for value in leaves.iter().map(|leaf| json!({key: leaf})) {
                assert_eq!(
                    budgeted.fits(
                        &value,
                        0,
                        Effort { time: Duration::MAX, untimed_steps: 0, match_steps: 1000 }
                    ),
                    Ok(plain.is_valid(&value)),
                    "{value}"
                );
            }
        }
    }
}

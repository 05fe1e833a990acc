//! Checks values against a schema, on a budget.
//!
//! A schema can make a validator take exponential time, or recurse until the stack overflows. So
//! each subschema is behind a [gate](super::gates), and all gates close once the budget is spent.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

use jsonschema::{Keyword, ValidationError, Validator};
use serde::Deserialize;
use serde_json::Value;

use super::{
    SchemaError,
    bounds::{children, levels, path_bytes},
    gates::{ErrorCost, GATE, METER, add_gates, count_values},
    unique::UniqueItems,
};

/// One check may enter this many subschemas, plus `STEPS_PER_BYTE` for each byte of the value.
const BASE_STEPS: usize = 200_000;
const STEPS_PER_BYTE: usize = 16;
/// The validator collects every error. That has a budget in values, which grows with the checked
/// value. An error takes `VALUES_PER_ERROR`, and one more for each 64 bytes of its path.
const ERROR_VALUES: usize = 100_000;
const BYTES_PER_ERROR_VALUE: usize = 16;
const VALUES_PER_ERROR: usize = 8;
const STACK_BYTES: usize = 512 << 10;
/// Compiling recurses through the gates of each level, so a deeper schema gets a stack of its own.
const SHALLOW_LEVELS: usize = 12;
const DEEP_STACK_BYTES: usize = 64 << 20;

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
    Errors,
}

#[derive(Clone, Copy)]
struct Budget {
    steps: Result<usize, Spent>,
    effort: Effort,
    /// When the first timed step was taken.
    started: Option<Instant>,
    stack_start: usize,
    error_values: usize,
    values_per_error: usize,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

#[derive(Debug)]
pub struct Checker(Validator);

pub struct Errors<'a> {
    pub list: Vec<ValidationError<'a>>,
    /// If not, there were too many to collect, and `list` has at most the first.
    pub is_complete: bool,
}

impl Checker {
    pub fn new(schema: Value) -> Result<Self, SchemaError> {
        if levels(&schema).is_ok_and(|levels| levels <= SHALLOW_LEVELS) {
            return Self::build(&schema);
        }
        let thread = thread::Builder::new().stack_size(DEEP_STACK_BYTES);
        let building = thread.spawn(move || Self::build(&schema));
        let built = building.ok().and_then(|building| building.join().ok());
        built.unwrap_or(Err(SchemaError::TooLarge(
            SHALLOW_LEVELS,
            "levels, and no thread could compile it",
        )))
    }

    fn build(schema: &Value) -> Result<Self, SchemaError> {
        let text = schema.to_string();
        let copies_values = text.contains("\"anyOf\"") || text.contains("\"oneOf\"");
        let gate = |states: &Value| Box::new(Gate(usize::deserialize(states).unwrap_or(0)));
        let meter = move |cost: &Value| {
            Box::new(Meter {
                cost: ErrorCost::deserialize(cost).unwrap_or_default(),
                copies_values,
            })
        };
        let options = super::options()
            .with_keyword(GATE, move |_, states, _| Ok(gate(states)))
            .with_keyword(METER, move |_, cost, _| Ok(meter(cost)))
            .with_keyword("uniqueItems", |_, is_on, _| Ok(Box::new(UniqueItems(*is_on == true))));
        super::compile(options, &add_gates(schema)).map(Self)
    }

    /// Whether `value`, of `size` bytes, is valid.
    pub fn fits(&self, value: &Value, size: usize, effort: Effort) -> Result<bool, Spent> {
        let (fits, spent) = on_budget(size, effort, VALUES_PER_ERROR, || self.0.is_valid(value));
        spent.map_or(Ok(fits), Err)
    }

    pub fn errors<'a>(
        &'a self,
        value: &'a Value,
        size: usize,
        effort: Effort,
    ) -> Result<Errors<'a>, Spent> {
        let per_error = VALUES_PER_ERROR + path_bytes(value, 0).0 / 64;
        match on_budget(size, effort, per_error, || self.0.iter_errors(value).collect()) {
            (list, None) => return Ok(Errors { list, is_complete: true }),
            // Behind a closed gate everything passes, so some of these errors may be false.
            (_, Some(Spent::Errors)) => {}
            (_, Some(spent)) => return Err(spent),
        }
        match on_budget(size, effort, per_error, || self.0.validate(value).err()) {
            (first, None | Some(Spent::Errors)) => {
                Ok(Errors { list: Vec::from_iter(first), is_complete: false })
            }
            (_, Some(spent)) => Err(spent),
        }
    }
}

fn on_budget<T>(
    size: usize,
    effort: Effort,
    values_per_error: usize,
    work: impl FnOnce() -> T,
) -> (T, Option<Spent>) {
    BUDGET.set(Some(Budget {
        steps: Ok(BASE_STEPS + size * STEPS_PER_BYTE),
        effort,
        started: None,
        stack_start: stack_position(),
        error_values: ERROR_VALUES + size / BYTES_PER_ERROR_VALUE,
        values_per_error,
    }));
    (work(), BUDGET.take().and_then(|budget| budget.steps.err()))
}

/// Lets `pay` change the budget, unless it is spent. Returns whether any is left.
fn spend(pay: impl FnOnce(&mut Budget) -> Result<(), Spent>) -> bool {
    let Some(mut budget) = BUDGET.get() else { return true };
    if budget.steps.is_ok()
        && let Err(spent) = pay(&mut budget)
    {
        budget.steps = Err(spent);
    }
    BUDGET.set(Some(budget));
    budget.steps.is_ok()
}

fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

/// Holds the steps that its subschema's patterns may take for each byte that they match.
struct Gate(usize);

impl Gate {
    fn pay(&self, budget: &mut Budget, value: &Value) -> Result<(), Spent> {
        if budget.stack_start.abs_diff(stack_position()) > STACK_BYTES {
            return Err(Spent::Steps);
        }
        if budget.effort.untimed_steps > 0 && self.0 == 0 {
            budget.effort.untimed_steps -= 1;
        } else if budget.started.get_or_insert_with(Instant::now).elapsed() > budget.effort.time {
            return Err(Spent::Time);
        }
        let matched_bytes = match value {
            Value::String(text) => text.len(),
            Value::Object(members) if self.0 > 0 => members.keys().map(String::len).sum(),
            _ => 0,
        };
        if matched_bytes.saturating_mul(self.0) > budget.effort.match_steps {
            return Err(Spent::MatchSteps);
        }
        budget.steps = budget.steps?.checked_sub(1).ok_or(Spent::Steps);
        Ok(())
    }
}

impl<'i> Keyword<'i> for Gate {
    fn is_valid(&self, value: &'i Value) -> bool {
        spend(|budget| self.pay(budget, value))
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(value)
            .then_some(())
            .ok_or_else(|| ValidationError::custom("the budget is spent"))
    }
}

struct Meter {
    cost: ErrorCost,
    /// The errors of a branch of `anyOf` or `oneOf` each hold a copy of their value.
    copies_values: bool,
}

impl<'i> Keyword<'i> for Meter {
    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }

    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn iter_errors(&self, value: &'i Value) -> Box<dyn Iterator<Item = ValidationError<'i>> + 'i> {
        let ErrorCost { errors, errors_per_child, quoted, lists_names, lists_items } = self.cost;
        spend(|budget| {
            let copied = if self.copies_values { count_values(value) } else { 0 };
            let in_children = errors_per_child.saturating_mul(children(value).count());
            let listed = match value {
                Value::Object(members) if lists_names => {
                    members.keys().map(|name| 1 + name.len() / 64).sum()
                }
                Value::Array(_) if lists_items => count_values(value),
                _ => 0,
            };
            let cost = errors
                .saturating_mul(budget.values_per_error + copied)
                .saturating_add(in_children.saturating_mul(budget.values_per_error))
                .saturating_add(quoted + listed);
            budget.error_values = budget.error_values.checked_sub(cost).ok_or(Spent::Errors)?;
            Ok(())
        });
        Box::new(std::iter::empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_that_list_a_large_value_many_times_are_not_all_collected() {
        let names = Value::from_iter((0..5000).map(|name| (name.to_string(), 0)));
        let items = Value::from_iter(0..5000);
        for (branch, value) in [
            (json!({"properties": {"a": {}}, "additionalProperties": false}), &names),
            (json!({"unevaluatedProperties": false}), &names),
            (json!({"unevaluatedItems": false}), &items),
        ] {
            let checker = Checker::new(json!({"allOf": vec![&branch; 40]})).unwrap();
            let effort = Effort { time: Duration::MAX, untimed_steps: 0, match_steps: 0 };
            assert_eq!(checker.errors(value, 50_000, effort).unwrap().list.len(), 1, "{branch}");
        }
    }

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

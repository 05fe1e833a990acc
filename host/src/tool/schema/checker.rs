//! Checks values against a schema, on a budget.
//!
//! A schema can make a validator take exponential time, or recurse until the stack overflows. So
//! each keyword that multiplies work is wrapped in a budget check, a custom keyword that fails once
//! the budget is spent.

use std::cell::Cell;

use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::{Map, Value, json};

use super::{BY_NAME, DATA, SchemaError};

const BUDGET_KEYWORD: &str = "x-toolcrib-toll";
const BRANCHING: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// One validation may try this many subschemas, plus `BUDGET_PER_BYTE` per byte of the value.
const BASE_BUDGET: usize = 100_000;
const BUDGET_PER_BYTE: usize = 4;
const STACK_BYTES: usize = 256 << 10;

thread_local! {
    /// The current validation's remaining budget, and the stack address at which it began.
    static BUDGET: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

#[derive(Debug)]
pub struct Checker(Validator);

impl Checker {
    pub fn new(mut schema: Value) -> Result<Self, SchemaError> {
        add_budget_checks(&mut schema);
        let check = |cost: &Value| Box::new(BudgetCheck(cost.as_u64().unwrap_or(0) as usize));
        super::compile(
            super::options().with_keyword(BUDGET_KEYWORD, move |_, cost, _| Ok(check(cost))),
            &schema,
        )
        .map(Self)
    }

    /// Whether `value`, of `size` bytes, is valid. `None` if the budget runs out.
    pub fn fits(&self, value: &Value, size: usize) -> Option<bool> {
        BUDGET.set((BASE_BUDGET + size * BUDGET_PER_BYTE, stack_position()));
        let fits = self.0.is_valid(value);
        (BUDGET.get().0 > 0).then_some(fits)
    }

    /// The validation errors found before the budget runs out.
    pub fn errors<'a>(&'a self, value: &'a Value) -> Vec<ValidationError<'a>> {
        BUDGET.set((BASE_BUDGET, stack_position()));
        self.0.iter_errors(value).collect()
    }
}

/// Turns `{"anyOf": […]}` into `{"allOf": [{"if": BUDGET_KEYWORD, "then": {"anyOf": […]}}]}`, and
/// likewise for the other costly keywords.
fn add_budget_checks(value: &mut Value) {
    let schema = match value {
        Value::Object(schema) => schema,
        Value::Array(schemas) => return schemas.iter_mut().for_each(add_budget_checks),
        _ => return,
    };
    for (keyword, value) in schema.iter_mut() {
        match (keyword.as_str(), value) {
            (keyword, _) if DATA.contains(&keyword) => {}
            ("$ref", Value::String(target)) => *target = relocate_ref(target),
            (keyword, Value::Object(by_name)) if BY_NAME.contains(&keyword) => {
                by_name.values_mut().for_each(add_budget_checks)
            }
            (_, value) => add_budget_checks(value),
        }
    }
    let (mut guarded, mut cost) = (Map::new(), 0);
    for keyword in ["required", "$ref"].into_iter().chain(BRANCHING) {
        if let Some((keyword, value)) = schema.shift_remove_entry(keyword) {
            cost += value.as_array().map_or(1, Vec::len);
            guarded.insert(keyword, value);
        }
    }
    if !guarded.is_empty() {
        schema.insert("allOf".to_owned(), json!([{"if": {BUDGET_KEYWORD: cost}, "then": guarded}]));
    }
}

/// Rewrites a `$ref` to follow its target, which `add_budget_checks` moves.
fn relocate_ref(target: &str) -> String {
    let mut segments = target.split('/').peekable();
    let mut moved = Vec::new();
    while let Some(segment) = segments.next() {
        if BRANCHING.contains(&segment)
            && segments.peek().is_some_and(|next| next.parse::<usize>().is_ok())
        {
            moved.push("allOf/0/then");
        }
        moved.push(segment);
    }
    moved.join("/")
}

fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

/// A keyword that subtracts its cost from the budget. It fails when budget or stack runs out.
struct BudgetCheck(usize);

impl<'i> Keyword<'i> for BudgetCheck {
    fn is_valid(&self, _: &'i Value) -> bool {
        let (left, start) = BUDGET.get();
        let left = if start.abs_diff(stack_position()) < STACK_BYTES {
            left.saturating_sub(self.0)
        } else {
            0
        };
        BUDGET.set((left, start));
        left > 0
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) {
            Ok(())
        } else {
            Err(ValidationError::custom("the budget is spent"))
        }
    }
}

#[cfg(test)]
mod tests {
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
                assert_eq!(budgeted.fits(&value, 0), Some(plain.is_valid(&value)), "{value}");
            }
        }
    }
}

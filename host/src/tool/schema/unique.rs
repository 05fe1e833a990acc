//! `uniqueItems` in linear time. The validator's own hashes many different arrays alike.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use jsonschema::{Keyword, ValidationError};
use serde_json::{Number, Value};

pub struct UniqueItems(pub bool);

impl<'i> Keyword<'i> for UniqueItems {
    fn is_valid(&self, value: &'i Value) -> bool {
        let Some(items) = value.as_array().filter(|_| self.0) else { return true };
        let (hasher, mut seen) = (RandomState::new(), HashMap::<u64, &Value>::new());
        items.iter().all(|item| {
            seen.insert(hash(&hasher, item), item).is_none_or(|other| !are_equal(item, other))
        })
    }

    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        self.is_valid(value)
            .then_some(())
            .ok_or_else(|| ValidationError::custom("it has two equal items"))
    }
}

/// `1` and `1.0` are one number.
fn exact(number: &Number) -> Result<i128, u64> {
    let float = number.as_f64().unwrap_or_default();
    let whole = (float.fract() == 0.0 && float.abs() < 1e30).then_some(float as i128);
    number.as_i128().or(whole).ok_or(float.to_bits())
}

fn hash(hasher: &RandomState, value: &Value) -> u64 {
    match value {
        Value::Number(number) => hasher.hash_one((0, exact(number))),
        Value::Array(items) => items
            .iter()
            .fold(hasher.hash_one(1), |all, item| hasher.hash_one((all, hash(hasher, item)))),
        Value::Object(members) => {
            let each =
                members.iter().map(|(name, value)| hasher.hash_one((name, hash(hasher, value))));
            hasher.hash_one((2, each.fold(0, u64::wrapping_add)))
        }
        other => hasher.hash_one((3, other.as_bool(), other.as_str())),
    }
}

fn are_equal(first: &Value, second: &Value) -> bool {
    match (first, second) {
        (Value::Number(first), Value::Number(second)) => exact(first) == exact(second),
        (Value::Array(first), Value::Array(second)) => {
            first.len() == second.len() && first.iter().zip(second).all(|(a, b)| are_equal(a, b))
        }
        (Value::Object(first), Value::Object(second)) => {
            first.len() == second.len()
                && first.iter().all(|(name, a)| second.get(name).is_some_and(|b| are_equal(a, b)))
        }
        _ => first == second,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_agrees_with_the_validator() {
        let values = json!([1, 1.0, 1.5, 0, -0.0, "1", true, null, [], [[]], [[], []], [[[]]], [1], [1.0], {}, {"a": 1, "b": []}, {"b": [], "a": 1.0}, {"a": [], "b": 1}]);
        let (values, schema) = (values.as_array().unwrap(), json!({"uniqueItems": true}));
        for pair in values.iter().flat_map(|a| values.iter().map(move |b| json!([a, b]))) {
            assert_eq!(
                UniqueItems(true).is_valid(&pair),
                jsonschema::is_valid(&schema, &pair),
                "{pair}"
            );
        }
    }
}

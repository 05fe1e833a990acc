//! Converts values between JSON and the component model.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Number, Value, json};
use wasmtime::component::Val;

use super::shape::Shape;

/// A JSON value that passes its schema but cannot be converted to its WIT type, such as invalid base64.
pub struct ConversionError<'a> {
    path: String,
    expected: &'a Shape,
}

impl ConversionError<'_> {
    fn within(mut self, step: fmt::Arguments) -> Self {
        self.path.insert_str(0, &step.to_string());
        self
    }
}

impl fmt::Display for ConversionError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.trim_start_matches('.');
        match self.expected {
            Shape::Bytes => write!(f, "`{path}` is not base64"),
            other => write!(f, "`{path}` does not fit the type {other}"),
        }
    }
}

pub fn fields_from_json<'a>(
    fields: &'a [(String, Shape)],
    json: &Value,
) -> Result<Vec<(String, Val)>, ConversionError<'a>> {
    let field = |(name, shape): &'a (String, Shape)| {
        Ok((
            name.clone(),
            from_json(shape, &json[name])
                .map_err(|mismatch| mismatch.within(format_args!(".{name}")))?,
        ))
    };
    fields.iter().map(field).collect()
}

fn from_json<'a>(shape: &'a Shape, json: &Value) -> Result<Val, ConversionError<'a>> {
    let mismatch = || ConversionError { path: String::new(), expected: shape };
    let items = |shapes: &mut dyn Iterator<Item = &'a Shape>| {
        let item = |(at, (json, shape))| {
            from_json(shape, json).map_err(|mismatch| mismatch.within(format_args!("[{at}]")))
        };
        json.as_array()
            .ok_or_else(mismatch)?
            .iter()
            .zip(shapes)
            .enumerate()
            .map(item)
            .collect::<Result<_, _>>()
    };
    Ok(match shape {
        Shape::List(item) => Val::List(items(&mut std::iter::repeat(&**item))?),
        Shape::Tuple(shapes) => Val::Tuple(items(&mut shapes.iter())?),
        Shape::Record(fields) => Val::Record(fields_from_json(fields, json)?),
        Shape::Option(_) | Shape::OptionOfOption(_) if json.is_null() => Val::Option(None),
        Shape::Option(inner) => Val::Option(Some(Box::new(from_json(inner, json)?))),
        Shape::Variant(_) | Shape::OptionOfOption(_) | Shape::Result(_) => {
            let (name, payload) =
                shape.cases().iter().find(|(name, _)| json["tag"] == *name).ok_or_else(mismatch)?;
            let value = payload
                .as_ref()
                .map(|payload| from_json(payload, &json["val"]).map(Box::new))
                .transpose();
            let value = value.map_err(|mismatch| mismatch.within(format_args!(".val")))?;
            match shape {
                Shape::Result(_) => Val::Result(if name == "ok" { Ok(value) } else { Err(value) }),
                Shape::OptionOfOption(_) => Val::Option(value),
                _ => Val::Variant(name.clone(), value),
            }
        }
        _ => leaf_from_json(shape, json).ok_or_else(mismatch)?,
    })
}

fn leaf_from_json(shape: &Shape, json: &Value) -> Option<Val> {
    Some(match *shape {
        Shape::Bool => Val::Bool(json.as_bool()?),
        Shape::Integer { signed, bits } => {
            // JSON Schema counts 5.0 as an integer. A float above 2^53 may have been rounded, so it
            // is rejected.
            let exact = || {
                json.as_f64()
                    .filter(|number| number.abs() <= 2_f64.powi(53))
                    .map(|number| number as i128)
            };
            let number = json.as_number()?.as_i128().or_else(exact)?;
            match (signed, bits) {
                (true, 8) => Val::S8(number.try_into().ok()?),
                (false, 8) => Val::U8(number.try_into().ok()?),
                (true, 16) => Val::S16(number.try_into().ok()?),
                (false, 16) => Val::U16(number.try_into().ok()?),
                (true, 32) => Val::S32(number.try_into().ok()?),
                (false, 32) => Val::U32(number.try_into().ok()?),
                (true, _) => Val::S64(number.try_into().ok()?),
                (false, _) => Val::U64(number.try_into().ok()?),
            }
        }
        Shape::Float32 => {
            Val::Float32(Some(json.as_f64()? as f32).filter(|number| number.is_finite())?)
        }
        Shape::Float64 => Val::Float64(json.as_f64()?),
        Shape::Char => Val::Char(json.as_str()?.parse().ok()?),
        Shape::String => Val::String(json.as_str()?.to_owned()),
        Shape::Bytes => Val::List(
            BASE64_STANDARD.decode(json.as_str()?).ok()?.into_iter().map(Val::U8).collect(),
        ),
        Shape::Enum(_) => Val::Enum(json.as_str()?.to_owned()),
        Shape::Flags(_) => Val::Flags(
            json.as_array()?
                .iter()
                .map(|name| Some(name.as_str()?.to_owned()))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

/// Returns `None` if the value contains NaN or an infinity, which JSON cannot represent.
pub fn to_json(shape: &Shape, value: Val) -> Option<Value> {
    let case = |tag: &str, value: Option<Box<Val>>| {
        let payload = shape.cases().iter().find(|(name, _)| name == tag)?.1.as_ref();
        match payload.zip(value) {
            Some((payload, value)) => {
                Some(Value::from_iter([("tag", json!(tag)), ("val", to_json(payload, *value)?)]))
            }
            None => Some(json!({"tag": tag})),
        }
    };
    Some(match (shape, value) {
        (_, Val::Bool(value)) => value.into(),
        (_, Val::S8(number)) => number.into(),
        (_, Val::U8(number)) => number.into(),
        (_, Val::S16(number)) => number.into(),
        (_, Val::U16(number)) => number.into(),
        (_, Val::S32(number)) => number.into(),
        (_, Val::U32(number)) => number.into(),
        (_, Val::S64(number)) => number.into(),
        (_, Val::U64(number)) => number.into(),
        // Convert through the shortest decimal form, so that 0.1 does not become 0.10000000149011612.
        (_, Val::Float32(number)) => Number::from_f64(number.to_string().parse().ok()?)?.into(),
        (_, Val::Float64(number)) => Number::from_f64(number)?.into(),
        (_, Val::Char(character)) => character.to_string().into(),
        (_, Val::String(text) | Val::Enum(text)) => text.into(),
        (_, Val::Flags(names)) => names.into(),
        (Shape::Bytes, Val::List(bytes)) => {
            let bytes: Vec<_> = bytes
                .iter()
                .filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None })
                .collect();
            BASE64_STANDARD.encode(bytes).into()
        }
        (Shape::List(item), Val::List(values)) => {
            values.into_iter().map(|value| to_json(item, value)).collect::<Option<_>>()?
        }
        (Shape::Tuple(shapes), Val::Tuple(values)) => shapes
            .iter()
            .zip(values)
            .map(|(shape, value)| to_json(shape, value))
            .collect::<Option<_>>()?,
        (Shape::Record(fields), Val::Record(values)) => {
            let field = |((_, shape), (name, value)): (&(String, Shape), _)| {
                Some((name, to_json(shape, value)?))
            };
            fields.iter().zip(values).map(field).collect::<Option<Map<_, _>>>()?.into()
        }
        (_, Val::Option(None)) => Value::Null,
        (Shape::Option(inner), Val::Option(Some(value))) => to_json(inner, *value)?,
        (_, Val::Option(value)) => case("some", value)?,
        (_, Val::Variant(tag, value)) => case(&tag, value)?,
        (_, Val::Result(Ok(value))) => case("ok", value)?,
        (_, Val::Result(Err(value))) => case("err", value)?,
        _ => return None,
    })
}

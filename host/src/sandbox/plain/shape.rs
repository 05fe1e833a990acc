//! The WIT types that JSON can represent, with their JSON schemas and their WIT syntax.

use std::fmt;

use serde_json::{Map, Value, json};
use wasmtime::component::Type;

/// Type definitions can reuse each other, so a small component can expand to a huge type. These
/// caps keep a function's schemas within the limits of [`Schema`](crate::tool::Schema).
const MAX_DEPTH: usize = 24;
const MAX_WEIGHT: usize = 48 << 10;
/// The approximate size in bytes of one type in a schema.
const WEIGHT_OF_A_TYPE: usize = 100;

/// A variant case's name and its payload type, if any.
pub type Case = (String, Option<Shape>);

#[derive(Debug, PartialEq)]
pub enum Shape {
    Bool,
    Integer {
        signed: bool,
        bits: u32,
    },
    Float32,
    Float64,
    Char,
    String,
    Bytes,
    List(Box<Shape>),
    Record(Vec<(String, Shape)>),
    Tuple(Vec<Shape>),
    Variant(Vec<Case>),
    Enum(Vec<String>),
    Flags(Vec<String>),
    Option(Box<Shape>),
    /// An option of an option, where `null` alone could not tell `none` from `some(none)`.
    OptionOfOption(Box<[Case; 2]>),
    Result(Box<[Case; 2]>),
}

#[derive(Debug, thiserror::Error)]
pub enum UnsupportedType {
    #[error("it has to do with a resource, a stream or a future, which JSON cannot stand for")]
    Handle,
    #[error("it uses the type `map`, which Toolcrib cannot convert. Use a list of pairs")]
    Map,
    #[error("its types are too large, or nested too deeply")]
    TooLarge,
}

/// The nesting depth and estimated schema size that one function's types have used so far.
#[derive(Default)]
pub struct TypeBudget {
    depth: usize,
    weight: usize,
}

impl TypeBudget {
    pub fn of(&mut self, ty: &Type) -> Result<Shape, UnsupportedType> {
        (self.depth, self.weight) = (self.depth + 1, self.weight + WEIGHT_OF_A_TYPE);
        if self.depth > MAX_DEPTH || self.weight > MAX_WEIGHT {
            return Err(UnsupportedType::TooLarge);
        }
        let integer = |signed, bits| Shape::Integer { signed, bits };
        let shape = match ty {
            Type::Bool => Shape::Bool,
            Type::S8 => integer(true, 8),
            Type::U8 => integer(false, 8),
            Type::S16 => integer(true, 16),
            Type::U16 => integer(false, 16),
            Type::S32 => integer(true, 32),
            Type::U32 => integer(false, 32),
            Type::S64 => integer(true, 64),
            Type::U64 => integer(false, 64),
            Type::Float32 => Shape::Float32,
            Type::Float64 => Shape::Float64,
            Type::Char => Shape::Char,
            Type::String => Shape::String,
            Type::List(list) if list.ty() == Type::U8 => Shape::Bytes,
            Type::List(list) => Shape::List(Box::new(self.of(&list.ty())?)),
            Type::Record(record) => Shape::Record(
                record
                    .fields()
                    .map(|field| Ok((self.name(field.name)?, self.of(&field.ty)?)))
                    .collect::<Result<_, _>>()?,
            ),
            Type::Tuple(tuple) => {
                Shape::Tuple(tuple.types().map(|ty| self.of(&ty)).collect::<Result<_, _>>()?)
            }
            Type::Variant(variant) => Shape::Variant(
                variant
                    .cases()
                    .map(|case| self.case(case.name, case.ty))
                    .collect::<Result<_, _>>()?,
            ),
            Type::Enum(names) => {
                Shape::Enum(names.names().map(|name| self.name(name)).collect::<Result<_, _>>()?)
            }
            Type::Flags(names) => {
                Shape::Flags(names.names().map(|name| self.name(name)).collect::<Result<_, _>>()?)
            }
            Type::Option(option) => match option.ty() {
                inner @ Type::Option(_) => Shape::OptionOfOption(Box::new([
                    self.case("some", Some(inner))?,
                    self.case("none", None)?,
                ])),
                inner => Shape::Option(Box::new(self.of(&inner)?)),
            },
            Type::Result(result) => Shape::Result(Box::new([
                self.case("ok", result.ok())?,
                self.case("err", result.err())?,
            ])),
            Type::Map(_) => return Err(UnsupportedType::Map),
            _ => return Err(UnsupportedType::Handle),
        };
        self.depth -= 1;
        Ok(shape)
    }

    fn case(&mut self, name: &str, ty: Option<Type>) -> Result<Case, UnsupportedType> {
        self.weight += WEIGHT_OF_A_TYPE * 3 / 2;
        Ok((self.name(name)?, ty.map(|ty| self.of(&ty)).transpose()?))
    }

    fn name(&mut self, name: &str) -> Result<String, UnsupportedType> {
        // A field's name appears twice, quoted: in `properties` and in `required`.
        self.weight += 2 * (name.len() + 3);
        if self.weight > MAX_WEIGHT { Err(UnsupportedType::TooLarge) } else { Ok(name.to_owned()) }
    }
}

impl Shape {
    pub fn cases(&self) -> &[Case] {
        match self {
            Self::Variant(cases) => cases,
            Self::OptionOfOption(cases) | Self::Result(cases) => &**cases,
            _ => &[],
        }
    }

    fn may_be_omitted(&self) -> bool {
        matches!(self, Self::Option(_) | Self::OptionOfOption(_))
    }

    pub fn has_list(&self) -> bool {
        match self {
            Self::Bytes | Self::List(_) => true,
            Self::Record(fields) => fields.iter().any(|(_, shape)| shape.has_list()),
            Self::Tuple(shapes) => shapes.iter().any(Self::has_list),
            Self::Option(shape) => shape.has_list(),
            other => other.cases().iter().flat_map(|(_, shape)| shape).any(Self::has_list),
        }
    }

    pub fn schema(&self) -> Value {
        match self {
            Self::Bool => json!({"type": "boolean"}),
            Self::Integer { signed: true, bits } => {
                json!({"type": "integer", "minimum": i64::MIN >> (64 - bits), "maximum": i64::MAX >> (64 - bits)})
            }
            Self::Integer { signed: false, bits } => {
                json!({"type": "integer", "minimum": 0, "maximum": u64::MAX >> (64 - bits)})
            }
            Self::Float32 | Self::Float64 => json!({"type": "number"}),
            Self::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
            Self::String => json!({"type": "string"}),
            Self::Bytes => json!({"type": "string", "contentEncoding": "base64"}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Record(fields) => record_schema(fields),
            Self::Tuple(shapes) => {
                let items: Value = shapes.iter().map(Self::schema).collect();
                json!({"type": "array", "prefixItems": items, "items": {}, "minItems": shapes.len(), "maxItems": shapes.len()})
            }
            Self::Enum(names) => json!({"type": "string", "enum": names}),
            Self::Flags(names) => {
                json!({"type": "array", "items": {"type": "string", "enum": names}})
            }
            Self::Option(inner) => nullable(inner.schema()),
            Self::OptionOfOption(cases) => nullable(case_schema(&cases[0])),
            Self::Variant(_) | Self::Result(_) => {
                json!({"type": "object", "anyOf": self.cases().iter().map(case_schema).collect::<Value>()})
            }
        }
    }
}

pub fn record_schema(fields: &[(String, Shape)]) -> Value {
    let properties: Map<_, _> =
        fields.iter().map(|(name, shape)| (name.clone(), shape.schema())).collect();
    let required: Vec<_> =
        fields.iter().filter(|(_, shape)| !shape.may_be_omitted()).map(|(name, _)| name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn case_schema((name, shape): &Case) -> Value {
    let mut schema = json!({"type": "object", "properties": {"tag": {"type": "string", "const": name}}, "required": ["tag"], "additionalProperties": false});
    if let Some(shape) = shape {
        schema["properties"]["val"] = shape.schema();
        schema["required"] =
            if shape.may_be_omitted() { json!(["tag"]) } else { json!(["tag", "val"]) };
    }
    schema
}

/// Makes a schema accept `null`. Extends `type` instead of wrapping the schema, so that a
/// validation error inside the value keeps its path.
fn nullable(mut schema: Value) -> Value {
    schema["type"] = json!([schema["type"], "null"]);
    for (keyword, null) in [("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.push(null);
        }
    }
    schema
}

pub fn fields(fields: &[(String, Shape)]) -> String {
    join(fields.iter().map(|(name, shape)| format!("{name}: {shape}")))
}

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Formats the type in WIT syntax, with named types expanded.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let payload = |(_, shape): &Case| shape.as_ref().map_or("_".to_owned(), Self::to_string);
        match self {
            Self::Bool => write!(f, "bool"),
            Self::Integer { signed, bits } => {
                write!(f, "{}{bits}", if *signed { 's' } else { 'u' })
            }
            Self::Float32 => write!(f, "f32"),
            Self::Float64 => write!(f, "f64"),
            Self::Char => write!(f, "char"),
            Self::String => write!(f, "string"),
            Self::Bytes => write!(f, "list<u8>"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Record(own) => write!(f, "record {{ {} }}", fields(own)),
            Self::Tuple(shapes) => write!(f, "tuple<{}>", join(shapes)),
            Self::Variant(cases) => {
                let spell = |(name, shape): &Case| {
                    shape.as_ref().map_or(name.clone(), |shape| format!("{name}({shape})"))
                };
                write!(f, "variant {{ {} }}", join(cases.iter().map(spell)))
            }
            Self::Enum(names) => write!(f, "enum {{ {} }}", join(names)),
            Self::Flags(names) => write!(f, "flags {{ {} }}", join(names)),
            Self::Option(inner) => write!(f, "option<{inner}>"),
            Self::OptionOfOption(cases) => write!(f, "option<{}>", payload(&cases[0])),
            Self::Result(cases) => write!(f, "result<{}>", join(cases.iter().map(payload))),
        }
    }
}

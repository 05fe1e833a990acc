//! JSON Schemas from Rust types.

use schemars::{JsonSchema, generate::SchemaSettings};

pub fn input_schema<T: JsonSchema>() -> String {
    generate::<T>(SchemaSettings::draft2020_12().for_deserialize())
}

pub fn output_schema<T: JsonSchema>() -> String {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> String {
    // Many clients and models do not follow `$ref`.
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The title is only the Rust type's name.
    schema.remove("title");
    serde_json::to_string(&schema).expect("a schema is JSON")
}

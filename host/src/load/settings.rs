//! A plugin's settings, checked against its schema.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::errors::SettingsError;
use crate::{
    grant::Need,
    sandbox::Component,
    tool::{Failure, Schema, check_arguments},
};

const MAX_BYTES: u64 = 1 << 20;

pub type Settings = Map<String, Value>;

/// Each component gets the settings that its schema names. One that no schema names goes to all
/// that have a schema, which then decides on it.
pub fn divide(components: &[Arc<Component>], given: &Settings) -> Vec<Settings> {
    let schemas = || components.iter().map(|component| component.manifest.settings.as_ref());
    let names = |schema: &Schema, key: &str| schema.properties().any(|(name, _)| name == key);
    let share = |own: Option<&Schema>| {
        let is_its = |key: &str| {
            own.is_some_and(|own| {
                names(own, key) || !schemas().flatten().any(|other| names(other, key))
            })
        };
        given
            .iter()
            .filter(|(key, _)| is_its(key))
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    };
    schemas().map(share).collect()
}

/// The settings as JSON text for the guest, and the plugin's needs under them.
pub fn resolve(
    component: &Component,
    given: &Settings,
) -> Result<(String, Vec<Need>), SettingsError> {
    let manifest = &component.manifest;
    let mut settings = Value::from(given.clone());
    let json = match &manifest.settings {
        // Most plugins are given none, and compiling every schema would slow each start.
        Some(schema) if !given.is_empty() || !schema.accepts_empty_object() => {
            check_arguments(schema, &mut settings, MAX_BYTES).map_err(|failure| match failure {
                Failure::InvalidArguments(problems) => SettingsError::Invalid(problems),
                other => SettingsError::Invalid(other.to_string()),
            })?
        }
        _ => settings.to_string(),
    };
    let default = |name: &str| {
        manifest.settings.as_ref()?.json().get("properties")?.get(name)?.get("default")
    };
    let needs = manifest.needs.iter().filter_map(|need| {
        need.resolve(|name| settings.get(name).or_else(|| default(name))).transpose()
    });
    Ok((
        json,
        needs.collect::<Result<_, _>>().map_err(|name| SettingsError::NotAUrl(name.to_owned()))?,
    ))
}

//! A plugin's settings, checked against its schema.

use serde_json::{Map, Value};

use crate::{
    grant::Need,
    sandbox::Component,
    tool::{Failure, check_arguments},
};

const MAX_BYTES: u64 = 1 << 20;

/// Settings that a plugin cannot use.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The plugin has no settings.
    #[error("this plugin has no settings. Remove them")]
    Unexpected,
    /// They do not fit its schema.
    #[error("the plugin's `settings` are not right: {0}")]
    Invalid(String),
    /// A setting that names a server is no URL.
    #[error("the setting `{0}` has to be a URL, like \"https://example.com\"")]
    NotAUrl(String),
}

/// The settings as JSON text for the guest, and the plugin's needs under them.
pub fn resolve(
    component: &Component,
    given: &Map<String, Value>,
) -> Result<(String, Vec<Need>), SettingsError> {
    let manifest = &component.manifest;
    let mut settings = Value::from(given.clone());
    let json = match &manifest.settings {
        None if !given.is_empty() => return Err(SettingsError::Unexpected),
        // Most plugins are given none, and compiling every schema would slow each start.
        Some(schema) if !given.is_empty() || !schema.is_content_with_nothing() => {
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

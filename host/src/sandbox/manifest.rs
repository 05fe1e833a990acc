//! A component's validated manifest: its tools, settings schema and needs.

use std::{collections::HashSet, time::Instant};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Map;

use super::{ComponentError, bindings::toolkit, needs};
use crate::tool::{
    Effect, MAX_DESCRIPTION, MAX_NAME, MAX_TOOLS, Schema, SchemaError,
    names::{check_tool_name, shorten},
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ComponentManifest {
    pub version: String,
    pub description: String,
    pub tools: Vec<DeclaredTool>,
    #[serde(deserialize_with = "optional_cached_schema")]
    pub settings: Option<Schema>,
    pub needs: Vec<needs::DeclaredNeed>,
    pub stateful: bool,
    /// One message for each function of a plain component that cannot be a tool, giving its name
    /// and the reason.
    pub skipped: Vec<String>,
}

/// A tool as its plugin declares it, before the grants and the config are applied.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeclaredTool {
    pub name: String,
    pub description: String,
    #[serde(deserialize_with = "cached_schema")]
    pub input: Schema,
    #[serde(deserialize_with = "optional_cached_schema")]
    pub output: Option<Schema>,
    pub effect: Option<Effect>,
    pub idempotent: bool,
    pub auto_inherit: bool,
}

impl ComponentManifest {
    pub(super) fn check(
        manifest: toolkit::Manifest,
        deadline: Instant,
    ) -> Result<Self, ComponentError> {
        let toolkit::Manifest { version, description, tools, settings_schema, needs, stateful } =
            manifest;
        if !(1..=MAX_TOOLS).contains(&tools.len()) {
            return refuse(format!(
                "the plugin has {} tools, and may have 1 to {MAX_TOOLS}",
                tools.len()
            ));
        }
        let check = |tool| match Instant::now() < deadline {
            true => DeclaredTool::try_from(tool),
            false => Err(ComponentError::TooSlow),
        };
        let tools: Vec<DeclaredTool> = tools.into_iter().map(check).collect::<Result<_, _>>()?;
        let mut names = HashSet::new();
        if let Some(twin) = tools.iter().find(|tool| !names.insert(&tool.name)) {
            return refuse(format!("the plugin has two tools named `{}`", twin.name));
        }
        let settings = settings_schema.as_deref().map(Schema::for_input).transpose();
        Ok(Self {
            settings: settings.map_err(|cause| ComponentError::BadSchema {
                of: "schema of the settings".to_owned(),
                cause,
            })?,
            needs: needs::check(needs)?,
            skipped: Vec::new(),
            version: shorten(version, MAX_NAME),
            description: shorten(description, MAX_DESCRIPTION),
            tools,
            stateful,
        })
    }
}

impl TryFrom<toolkit::Tool> for DeclaredTool {
    type Error = ComponentError;

    fn try_from(tool: toolkit::Tool) -> Result<Self, ComponentError> {
        let toolkit::Tool {
            name,
            description,
            input_schema,
            output_schema,
            effect,
            idempotent,
            auto_inherit,
        } = tool;
        if let Err(error) = check_tool_name(&name) {
            return refuse(error.to_string());
        }
        if description.len() > MAX_DESCRIPTION {
            return refuse(format!(
                "the description of `{name}` is longer than {MAX_DESCRIPTION} bytes"
            ));
        }
        let bad_schema = |side: &str, cause: SchemaError| ComponentError::BadSchema {
            of: format!("{side} schema of `{name}`"),
            cause,
        };
        let input = Schema::for_input(&input_schema).map_err(|cause| bad_schema("input", cause))?;
        let output = output_schema
            .as_deref()
            .map(Schema::new)
            .transpose()
            .map_err(|cause| bad_schema("output", cause))?;
        let effect = effect.map(|effect| match effect {
            toolkit::Effect::Read => Effect::Read,
            toolkit::Effect::Write => Effect::Write,
            toolkit::Effect::Update => Effect::Update,
            toolkit::Effect::Destructive => Effect::Destructive,
        });
        Ok(Self { name, description, input, output, effect, idempotent, auto_inherit })
    }
}

fn refuse<T>(problem: String) -> Result<T, ComponentError> {
    Err(ComponentError::BadManifest(problem))
}

/// A manifest is deserialized only from the compile cache, whose schemas were checked on the way in.
fn cached_schema<'de, D: Deserializer<'de>>(from: D) -> Result<Schema, D::Error> {
    Map::deserialize(from).map(Schema::unchecked)
}

fn optional_cached_schema<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Schema>, D::Error> {
    Ok(Option::<Map<_, _>>::deserialize(from)?.map(Schema::unchecked))
}

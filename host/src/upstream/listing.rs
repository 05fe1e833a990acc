//! Parses a server's tool list one tool at a time, so that a bad entry does not lose the rest.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use rmcp::{
    Peer, RoleClient,
    model::{ListToolsRequest, PaginatedRequestParams, ServerResult, ToolAnnotations},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{DownReason, ListDefect, ToolList, repair::UNREADABLE};
use crate::{
    tool::{
        Definition, Effect, MAX_DESCRIPTION, MAX_NAME, MAX_TOOLS, Schema, SchemaError,
        names::shorten,
    },
    web::root_cause,
};

const MAX_DEFECTS: usize = 50;
/// No further page is asked for once the pages so far have this many bytes.
const MAX_LIST_BYTES: usize = 8 << 20;
/// After this long, the rest of a list's schemas are left for the server to check.
const MAX_CHECK_TIME: Duration = Duration::from_secs(5);

pub async fn list_tools(peer: &Peer<RoleClient>) -> Result<ToolList, DownReason> {
    let mut bytes = 0;
    let (mut listed, mut cursor) =
        fetch_page(peer, None, &mut bytes).await.map_err(DownReason::NoList)?;
    let (mut cursors, mut failure) = (HashSet::new(), None);
    while let Some(next) = cursor.take().filter(|_| listed.len() <= MAX_TOOLS) {
        let is_endless = !cursors.insert(next.clone()) || cursors.len() > MAX_TOOLS;
        let page = match is_endless {
            true => Err("its pages never end".to_owned()),
            false if bytes > MAX_LIST_BYTES => {
                Err(format!("it has more than {} MiB", MAX_LIST_BYTES >> 20))
            }
            false => fetch_page(peer, Some(next), &mut bytes).await,
        };
        match page {
            Ok((more, next)) => (_, cursor) = (listed.extend(more), next),
            Err(why) => failure = Some(ListDefect::Incomplete(why)),
        }
    }
    // Checking up to a thousand schemas would block other calls on this runtime thread.
    let read = tokio::task::spawn_blocking(move || read_list(listed, failure)).await;
    read.map_err(|error| DownReason::NoList(error.to_string()))
}

/// One page's tools, not yet checked, and the cursor of the next page. Adds its size to `bytes`.
async fn fetch_page(
    peer: &Peer<RoleClient>,
    cursor: Option<String>,
    bytes: &mut usize,
) -> Result<(Vec<Value>, Option<String>), String> {
    let request =
        ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    let answer = peer.send_request(request.into()).await;
    // rmcp gives a page as raw JSON if any part of it does not fit its types.
    let mut page = match answer.map_err(|error| root_cause(&error).to_string())? {
        ServerResult::CustomResult(raw) => raw.0,
        typed => json!(typed),
    };
    *bytes += page.to_string().len();
    let cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()).map(str::to_owned);
    match page.get_mut("tools").map(Value::take) {
        Some(Value::Array(tools)) => Ok((tools, cursor)),
        // Servers written in Go serialize an empty list as `null`.
        Some(Value::Null) => Ok((Vec::new(), cursor)),
        _ => Err("its answer has no list in `tools`".to_owned()),
    }
}

fn read_list(listed: Vec<Value>, failure: Option<ListDefect>) -> ToolList {
    let mut list = ToolList { tools: Vec::new(), defects: Vec::from_iter(failure) };
    let (mut names, deadline) = (HashSet::new(), Instant::now() + MAX_CHECK_TIME);
    for (position, tool) in listed.iter().enumerate() {
        let is_usable =
            |name: &&str| (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control);
        match tool["name"].as_str().filter(is_usable) {
            name if position == MAX_TOOLS => {
                list.defects.insert(0, ListDefect::TooManyTools(name.unwrap_or("?").to_owned()));
                break;
            }
            None => list.defects.push(ListDefect::BadName(tool["name"].to_string())),
            Some(name) if tool[UNREADABLE] == true => {
                list.defects.push(ListDefect::Unreadable(name.to_owned()));
            }
            Some(name) if names.contains(name) => {
                list.defects.push(ListDefect::Duplicate(name.to_owned()));
            }
            Some(name) => {
                let mut reader = ToolReader { name, tool, deadline, defects: &mut list.defects };
                list.tools.extend(reader.definition().inspect(|_| _ = names.insert(name)));
            }
        }
    }
    list.defects.dedup();
    let more = list.defects.len().saturating_sub(MAX_DEFECTS);
    list.defects.truncate(MAX_DEFECTS);
    list.defects.extend((more > 0).then_some(ListDefect::More(more)));
    list
}

struct ToolReader<'a> {
    name: &'a str,
    tool: &'a Value,
    deadline: Instant,
    defects: &'a mut Vec<ListDefect>,
}

impl ToolReader<'_> {
    fn definition(&mut self) -> Option<Definition> {
        let input = match &self.tool["inputSchema"] {
            Value::Null => {
                self.report("inputSchema");
                well_formed(&json!({"type": "object"}))
            }
            given => well_formed(given),
        };
        let Some(input) = input else {
            self.defects.push(ListDefect::BadInputSchema(self.name.to_owned()));
            return None;
        };
        let hints: ToolAnnotations = self.optional("annotations").unwrap_or_default();
        // `readOnlyHint` is ignored, because Toolcrib cannot enforce it.
        // `destructiveHint` counts even if another hint is malformed.
        let is_destructive = self.tool["annotations"]["destructiveHint"] == true;
        Some(Definition {
            name: self.name.to_owned(),
            description: shorten(self.optional("description").unwrap_or_default(), MAX_DESCRIPTION),
            input: Schema::of_server(input, self.deadline).0,
            output: self.output_schema(),
            effect: if is_destructive { Effect::Destructive } else { Effect::Write },
            idempotent: hints.idempotent_hint == Some(true),
            auto_inherit: false,
        })
    }

    /// Clients compile output schemas as they list them, so a broken one is not passed on.
    fn output_schema(&mut self) -> Option<Schema> {
        let mut given =
            Some(self.tool["outputSchema"].clone()).filter(|schema| !schema.is_null())?;
        drop_dialect_keywords(&mut given);
        match well_formed(&given).map(|schema| Schema::of_server(schema, self.deadline)) {
            None | Some((_, Some(SchemaError::BadReference(_) | SchemaError::Invalid(_)))) => {
                self.report("outputSchema");
                None
            }
            Some((schema, _)) => Some(schema),
        }
    }

    fn optional<T: DeserializeOwned>(&mut self, field: &'static str) -> Option<T> {
        Option::deserialize(&self.tool[field]).inspect_err(|_| self.report(field)).ok()?
    }

    fn report(&mut self, field: &'static str) {
        self.defects.push(ListDefect::BadField(self.name.to_owned(), field));
    }
}

/// Removes the keywords whose syntax differs between validators, so that a client cannot fail on
/// them. This only loosens the schema, which the server has already checked its output against.
fn drop_dialect_keywords(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            keywords.retain(|keyword, value| match (keyword.as_str(), value) {
                ("pattern" | "id", Value::String(_))
                | ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => false,
                ("$schema", draft) => {
                    draft.as_str().is_some_and(|draft| !draft.contains("draft-04"))
                }
                ("const" | "enum" | "default" | "examples", _) => true,
                ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                    named.values_mut().for_each(drop_dialect_keywords);
                    true
                }
                (_, value) => {
                    drop_dialect_keywords(value);
                    true
                }
            })
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(drop_dialect_keywords),
        _ => {}
    }
}

/// The schema without its `null` keywords, if it has the shape that MCP requires. A client that
/// checks that shape would otherwise reject Toolcrib's whole list.
fn well_formed(schema: &Value) -> Option<Arc<Map<String, Value>>> {
    let mut schema = schema.as_object()?.clone();
    schema.retain(|keyword, value| !value.is_null() || matches!(&**keyword, "const" | "default"));
    let is_schema = |value: &Value| value.is_object() || value.is_boolean();
    let has_shape = schema.iter().all(|(keyword, value)| match keyword.as_str() {
        "properties" => value.as_object().is_some_and(|all| all.values().all(is_schema)),
        "required" => value.as_array().is_some_and(|all| all.iter().all(Value::is_string)),
        _ => true,
    });
    has_shape.then(|| Arc::new(schema))
}

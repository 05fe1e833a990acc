//! Reads a message for `/mcp` before rmcp does.
//!
//! rmcp holds a message twice and parses it several times. So a large call's arguments are parsed
//! here, once, and go past rmcp to the handler.

use axum::body::Bytes;
use rmcp::{
    ServerHandler,
    model::{JsonObject, RequestId},
};
use serde::Deserialize;
use serde_json::Value;

use super::{error::HttpError, users::weigh};
use crate::{
    serve::mcp::{calls::CallRequest, handler::Handler},
    tool::json::COPIES_IN_RMCP,
};

/// A message up to this size goes to rmcp whole.
const SMALL: usize = 4 << 10;

/// The fields of a JSON-RPC message that the route needs.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub id: Option<RequestId>,
    pub method: String,
    pub params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Params {
    pub request_id: Option<RequestId>,
}

/// Returns the message's summary, and what rmcp is to get. `longest` is the limit on messages.
pub fn read(body: Bytes, handler: &Handler, longest: usize) -> Result<(Summary, Bytes), HttpError> {
    let size = body.len();
    let body =
        (size > SMALL).then(|| hand_over_arguments(&body, handler)).flatten().unwrap_or(body);
    weigh(&body, COPIES_IN_RMCP, size, longest)?;
    Ok((serde_json::from_slice(&body).unwrap_or_default(), body))
}

/// Gives a call's arguments to `handler`, and returns the call without them.
fn hand_over_arguments(body: &[u8], handler: &Handler) -> Option<Bytes> {
    let mut call: CallRequest = serde_json::from_slice(body).ok()?;
    let arguments = call.params.arguments.take()?;
    let schema =
        handler.get_tool(&call.params.name).map(|tool| tool.input_schema).unwrap_or_default();
    call.params.arguments = Some(mirrored_in_headers(&arguments, &schema));
    let rest = serde_json::to_vec(&call).ok()?;
    *handler.arguments.lock() = Some(arguments);
    Some(rest.into())
}

/// The arguments that rmcp compares with the request's `Mcp-Param` headers.
fn mirrored_in_headers(arguments: &JsonObject, schema: &JsonObject) -> JsonObject {
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let mirrored = properties.filter_map(|(name, schema)| {
        let value = match (arguments.get(name)?, schema.as_object()?) {
            (value, schema) if schema.contains_key("x-mcp-header") => value.clone(),
            (Value::Object(inner), schema) => mirrored_in_headers(inner, schema).into(),
            _ => return None,
        };
        Some((name.clone(), value))
    });
    mirrored.collect()
}

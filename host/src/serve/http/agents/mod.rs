//! The routes for agents. They use the agent runtime, and know nothing of models or tools.

mod chat;
mod response;
mod roster;
mod runs;
mod threads;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{FromRequest, Request, State},
    http::StatusCode,
    routing::{get, post},
};
pub use runs::Runs;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use threads::Threads;

use super::{App, Refusal, tokens::random_hex, users::User};
use crate::{Host, tool::Entry};

pub const OPENAPI: &str = include_str!("openapi.json");
const MAX_MESSAGE_CHARS: usize = 64_000;
/// JSON may spell one character in twelve bytes.
const MAX_BODY: usize = 1 << 20;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/chat", post(chat::chat))
        .route("/invocations", post(chat::invoke))
        .route("/approve", post(runs::approve))
        .route("/cancel", post(runs::cancel))
        .route("/threads", get(threads::list))
        .route("/threads/{id}", get(threads::read).delete(threads::delete))
        .route("/info", get(info))
}

/// A request's JSON, and whose it is.
struct Posted<T>(Arc<User>, T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Posted<T> {
    type Rejection = Refusal;

    async fn from_request(mut request: Request, _: &Arc<App>) -> Result<Self, Refusal> {
        let user = request.extensions_mut().remove::<Arc<User>>();
        let user =
            user.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "this route needs a user"))?;
        let too_long =
            |_| format!("the body is too long. A message may have {MAX_MESSAGE_CHARS} characters");
        let (bytes, _room) = user.read(request.into_body(), MAX_BODY, too_long).await?;
        // As a map first, since serde would take a list for a struct too.
        let object =
            serde_json::from_slice::<serde_json::Map<_, _>>(&bytes).and_then(T::deserialize);
        let refuse = |error| {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                format!("the body does not fit /openapi.json: {error}"),
            )
        };
        Ok(Self(user, object.map_err(refuse)?))
    }
}

async fn host(app: &App) -> Result<&Host, Refusal> {
    let host = app.server.connected_host().await;
    host.map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the plugins did not load"))
}

/// An id that nobody can guess.
fn new_id(kind: &str) -> Result<String, Refusal> {
    let random = random_hex::<16>()
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(format!("{kind}_{random}"))
}

/// Keeps from a database what no id has, and it may refuse.
fn is_an_id(text: &str) -> bool {
    text.len() <= 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

async fn info(
    State(app): State<Arc<App>>,
    Extension(user): Extension<Arc<User>>,
) -> Result<Json<Value>, Refusal> {
    let streams = runs::count(&app, &user).await?;
    let (snapshot, caller) = (host(&app).await?.snapshot(), &user.caller);
    let visible = snapshot.agents().filter(|agent| snapshot.is_agent_for(agent, caller));
    let agents =
        visible.filter_map(|agent| snapshot.bound_agent(&agent.full_name()).ok()).map(|agent| {
            let tools: Vec<_> = agent
                .tools
                .entries
                .iter()
                .filter(|tool| tool.is_for(caller))
                .map(Entry::key)
                .collect();
            json!({
                "name": agent.definition.full_name(),
                "description": agent.definition.description,
                "default": agent.definition.is_default,
                "model": agent.model,
                "tools": tools,
            })
        });
    Ok(Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "user": caller.name(),
        "agents": agents.collect::<Vec<_>>(),
        "streams": streams,
        "maxStreams": snapshot.config.http.max_streams_per_user,
        "maxMessageChars": MAX_MESSAGE_CHARS,
    })))
}

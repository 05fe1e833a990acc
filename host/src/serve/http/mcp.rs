//! `/mcp`. No request depends on an earlier one, so any replica can answer it.
//!
//! Clients of the 2025 revisions still get a session id. It is never checked: it only tells a user's
//! clients apart, so that each can cancel its own requests and keep its own log level.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode},
    response::{IntoResponse, Response, Sse, sse},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rmcp::{
    model::RequestId,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use serde_json::json;

use super::{
    App, Refusal,
    tokens::random_hex,
    users::{User, keep_until_sent},
};
use crate::{
    serve::{
        handler::{Handler, Session},
        wire,
    },
    tool::CancellationToken,
};

const SESSION_ID: &str = "mcp-session-id";
const SESSION_ID_BYTES: usize = 16;
/// Past this many of one user's sessions, those with nothing under way are forgotten.
const MAX_SESSIONS: usize = 256;

/// One user's clients, by session id.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<HeaderValue, Arc<Client>>>);

#[derive(Default)]
struct Client {
    session: Arc<Session>,
    calls: Mutex<HashMap<RequestId, CancellationToken>>,
}

/// A call that its client can cancel. It is also cancelled when this is dropped with its connection.
struct Cancellable(Arc<Client>, RequestId, CancellationToken);

impl Drop for Cancellable {
    fn drop(&mut self) {
        self.2.cancel();
        self.0.calls.lock().remove(&self.1);
    }
}

/// As much of a message as this route has to know.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Glance {
    id: Option<RequestId>,
    method: String,
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    request_id: Option<RequestId>,
}

pub async fn post(
    State(app): State<Arc<App>>,
    Extension(user): Extension<Arc<User>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (config, (head, body)) = (app.server.config(), request.into_parts());
    let (bytes, room) = user.read(body, config.longest_message(), wire::too_long).await?;
    let Glance { id, method, params } = serde_json::from_slice(&bytes).unwrap_or_default();
    let client = user.clients.of(&head.headers);

    let mut handler = Handler::new(app.server.clone(), user.caller.clone(), client.session.clone());
    handler.turns = Some(user.turns(&config));
    let mut cancellable = None;
    match (&*method, id, params.request_id) {
        ("tools/call", Some(id), _) => {
            let token = handler.cancellation.insert(CancellationToken::new());
            client.calls.lock().insert(id.clone(), token.clone());
            cancellable = Some(Cancellable(client, id, token.clone()));
        }
        ("notifications/cancelled", _, Some(id)) => {
            client.calls.lock().get(&id).into_iter().for_each(CancellationToken::cancel)
        }
        _ => {}
    }

    // The guard has checked the host, the origin and the size.
    let options = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::<NeverSessionManager>::default(),
        options,
    );
    let mut response =
        service.handle(Request::from_parts(head, Body::from(bytes))).await.map(Body::new);
    if method == "initialize"
        && let Some(id) = random_hex::<SESSION_ID_BYTES>().ok().and_then(|id| id.parse().ok())
    {
        response.headers_mut().insert(SESSION_ID, id);
    }
    Ok(keep_until_sent(response, (room, cancellable)))
}

/// The stream on which a client of the 2025 revisions hears of reloads.
pub async fn changes(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    if !headers.contains_key(SESSION_ID) {
        let refusal =
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "without a session, MCP takes only POST");
        return ([("allow", "POST")], refusal).into_response();
    }
    let notices = || {
        let notice = |list| json!({"jsonrpc": "2.0", "method": format!("notifications/{list}/list_changed")});
        stream::iter(
            ["tools", "prompts", "resources"]
                .map(|list| sse::Event::default().data(notice(list).to_string())),
        )
    };
    let changes = stream::unfold(app.server.changes().await, move |mut changes| async move {
        changes.next().await.map(|()| (notices(), changes))
    });
    Sse::new(changes.flatten().map(Ok::<_, Infallible>))
        .keep_alive(sse::KeepAlive::new())
        .into_response()
}

impl Clients {
    fn of(&self, headers: &HeaderMap) -> Arc<Client> {
        let Some(id) = headers.get(SESSION_ID).filter(|id| id.len() == SESSION_ID_BYTES * 2) else {
            return Arc::default();
        };
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(id) {
            return client.clone();
        }
        if clients.len() >= MAX_SESSIONS {
            clients.retain(|_, client| Arc::strong_count(client) > 1);
        }
        // A copy, since the header's own bytes are part of the connection's whole buffer.
        let id = HeaderValue::from_bytes(id.as_bytes()).unwrap_or_else(|_| id.clone());
        clients.entry(id).or_default().clone()
    }
}

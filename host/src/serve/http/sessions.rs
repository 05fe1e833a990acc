//! One user's MCP clients, told apart by their session ids.
//!
//! Only clients of the 2025 revisions have one. It is never checked against anything: it lets each
//! client cancel its own requests and keep its own log level.

use std::{collections::HashMap, sync::Arc};

use axum::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::RequestId;

use crate::{serve::mcp::handler::Session, tool::CancellationToken};

pub const SESSION_ID: &str = "mcp-session-id";
pub const SESSION_ID_BYTES: usize = 16;
/// Past this many of one user's sessions, those with nothing under way are forgotten.
const MAX_SESSIONS: usize = 256;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<HeaderValue, Arc<Client>>>);

#[derive(Default)]
pub struct Client {
    pub session: Arc<Session>,
    calls: Mutex<HashMap<RequestId, CancellationToken>>,
}

/// A call that its client can cancel. It is also cancelled when this is dropped with its connection.
pub struct CancellableCall {
    client: Arc<Client>,
    id: RequestId,
    pub token: CancellationToken,
}

impl Client {
    pub fn begin_call(self: Arc<Self>, id: RequestId) -> CancellableCall {
        let token = CancellationToken::new();
        self.calls.lock().insert(id.clone(), token.clone());
        CancellableCall { client: self, id, token }
    }

    pub fn cancel(&self, id: &RequestId) {
        self.calls.lock().get(id).into_iter().for_each(CancellationToken::cancel);
    }
}

impl Drop for CancellableCall {
    fn drop(&mut self) {
        self.token.cancel();
        self.client.calls.lock().remove(&self.id);
    }
}

impl Sessions {
    pub fn client(&self, headers: &HeaderMap) -> Arc<Client> {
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

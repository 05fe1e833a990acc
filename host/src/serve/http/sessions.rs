//! One user's MCP clients, told apart by their session ids.
//!
//! Only clients of the 2025 MCP revisions send a session id. It is not a credential: it only lets
//! each client cancel its own requests and keep its own log level.

use std::{collections::HashMap, sync::Arc};

use axum::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::RequestId;

use crate::{serve::mcp::handler::Session, tool::CancellationToken};

pub const SESSION_ID: &str = "mcp-session-id";
pub const SESSION_ID_BYTES: usize = 16;
/// When a user has this many sessions, the idle ones are evicted.
const MAX_SESSIONS: usize = 256;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<HeaderValue, Arc<McpClient>>>);

#[derive(Default)]
pub struct McpClient {
    pub session: Arc<Session>,
    calls: Mutex<HashMap<RequestId, CancellationToken>>,
}

/// A call that its client can cancel. A disconnect drops this, which also cancels the call.
pub struct CancellableCall {
    client: Arc<McpClient>,
    id: RequestId,
    pub token: CancellationToken,
}

impl McpClient {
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
    pub fn client(&self, headers: &HeaderMap) -> Arc<McpClient> {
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
        // Copy the id, or the key would keep the connection's whole read buffer alive.
        let id = HeaderValue::from_bytes(id.as_bytes()).unwrap_or_else(|_| id.clone());
        clients.entry(id).or_default().clone()
    }
}

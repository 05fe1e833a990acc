//! Starts a tool call on the task that read it.
//!
//! rmcp's loop tries a request as each kind in turn, and hands it between three tasks, which costs
//! more than a short call does. Its checks and its shaping of the result still apply here.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use rmcp::{
    ErrorData, Peer, RoleServer, Service,
    model::{
        CallToolRequest, CallToolRequestMethod, CallToolRequestParams, JsonRpcVersion2_0,
        RequestId, ServerJsonRpcMessage,
    },
    service::RequestContext,
};
use serde::Deserialize;
use tokio::{task::AbortHandle, time::Instant};
use tokio_util::task::TaskTracker;

use super::{handler::Handler, outbox::Outbox};

/// How long calls have to end once their client has closed its end.
const GRACE: Duration = Duration::from_secs(5);

pub struct Calls {
    handler: Handler,
    outbox: Arc<Outbox>,
    /// Set after the handshake. Until then, rmcp gets every message.
    pub peer: OnceLock<Peer<RoleServer>>,
    /// Those that did not end at once.
    slow: Mutex<HashMap<RequestId, AbortHandle>>,
    tasks: TaskTracker,
    last_moment: OnceLock<Instant>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: CallToolRequestParams,
}

impl Calls {
    pub fn new(handler: Handler, outbox: Arc<Outbox>) -> Arc<Self> {
        let (peer, last_moment, tasks) = (OnceLock::new(), OnceLock::new(), TaskTracker::new());
        Arc::new(Self { handler, outbox, peer, slow: Mutex::default(), tasks, last_moment })
    }

    /// Whether the line is a well-formed call, which is then under way, or has its answer queued.
    pub fn take(self: &Arc<Self>, line: &[u8]) -> bool {
        let read = |peer| Some((peer, serde_json::from_slice::<Call>(line).ok()?));
        let Some((peer, call)) = self.peer.get().and_then(read) else { return false };
        let id = call.id.clone();
        let mut answer = Box::pin(self.clone().answer(call, peer.clone()));
        // A guest yields within a fraction of a millisecond, so this holds up no other message.
        if answer.as_mut().now_or_never().is_none() {
            let (calls, key, mut slow) = (self.clone(), id.clone(), self.slow.lock());
            let task = self.tasks.spawn(async move {
                answer.await;
                calls.outbox.flush();
                calls.slow.lock().remove(&key);
            });
            slow.insert(id, task.abort_handle());
        }
        true
    }

    async fn answer(self: Arc<Self>, Call { id, mut params, .. }: Call, peer: Peer<RoleServer>) {
        let mut context = RequestContext::new(id.clone(), peer);
        context.meta = params.meta.take().unwrap_or_default();
        let handled = self.handler.handle_request(CallToolRequest::new(params).into(), context);
        let handled = AssertUnwindSafe(std::pin::pin!(handled)).catch_unwind().await;
        let reply = match handled {
            Ok(Ok(result)) => ServerJsonRpcMessage::response(result, id),
            Ok(Err(error)) => ServerJsonRpcMessage::error(error, Some(id)),
            Err(_) => ServerJsonRpcMessage::error(
                ErrorData::internal_error("the call crashed", None),
                Some(id),
            ),
        };
        // rmcp's own types always serialize.
        _ = self.outbox.push(&reply);
    }

    /// Stops a call, which then gets no answer.
    pub fn cancel(&self, id: &RequestId) {
        self.slow.lock().remove(id).inspect(|task| task.abort());
    }

    /// Lets the calls end, and then stops the rest. It may be dropped and begun again.
    pub async fn finish(&self) {
        let last_moment = *self.last_moment.get_or_init(|| Instant::now() + GRACE);
        self.tasks.close();
        _ = tokio::time::timeout_at(last_moment, self.tasks.wait()).await;
        self.slow.lock().drain().for_each(|(_, task)| task.abort());
        // So that the audit log has them.
        _ = tokio::time::timeout_at(last_moment + GRACE, self.tasks.wait()).await;
    }
}

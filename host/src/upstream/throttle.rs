//! Bounds the work that a server can cause by itself. rmcp starts a task for each message that it
//! gets, and queues the answers without limit.

use std::{sync::Arc, time::Duration};

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::time::{Instant, sleep_until};

/// While this many answers wait for the server to read them, its requests are ignored.
const MAX_UNREAD: usize = 64;
/// An answer repeats its request's id.
const MAX_ID: usize = 1 << 10;
/// Reading pauses for `PAUSE` after each `BURST` requests and notifications.
const BURST: usize = 100;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Throttled<T> {
    inner: T,
    /// Each answer that is being sent holds a clone.
    sending: Arc<()>,
    unasked: usize,
    resume_at: Option<Instant>,
}

impl<T> Throttled<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, sending: Arc::default(), unasked: 0, resume_at: None }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Throttled<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_answer = matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
        let (sending, counted) =
            (self.inner.send(message), is_answer.then(|| self.sending.clone()));
        async move {
            let _counted = counted;
            sending.await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(time) = self.resume_at {
                sleep_until(time).await;
                self.resume_at = None;
            }
            let message = self.inner.receive().await?;
            if matches!(message, JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_)) {
                self.unasked = (self.unasked + 1) % BURST;
                self.resume_at = (self.unasked == 0).then(|| Instant::now() + PAUSE);
            }
            let JsonRpcMessage::Request(request) = &message else { return Some(message) };
            let is_long = matches!(&request.id, RequestId::String(id) if id.len() > MAX_ID);
            if !is_long && Arc::strong_count(&self.sending) <= MAX_UNREAD {
                return Some(message);
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}

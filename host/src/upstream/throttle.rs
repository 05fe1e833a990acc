//! Bounds the work that a server can cause by itself. rmcp starts a task for each message that it
//! gets, and queues the answers without limit.

use std::time::Duration;

use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// While this many messages wait for the server to read them, its requests are ignored.
pub const MAX_UNREAD: usize = 64;
/// An answer repeats its request's id.
const MAX_ID: usize = 1 << 10;
/// Reading pauses for `PAUSE` after each `BURST` requests and notifications.
const BURST: usize = 100;
const PAUSE: Duration = Duration::from_millis(5);

pub struct Throttled<T> {
    inner: T,
    unread: watch::Sender<usize>,
    unasked: usize,
    resume_at: Option<Instant>,
}

/// Counts one message until it has been sent, or is dropped.
struct Unread(watch::Sender<usize>);

impl Drop for Unread {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl<T> Throttled<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, unread: watch::Sender::default(), unasked: 0, resume_at: None }
    }

    /// How many messages are being sent.
    pub fn unread(&self) -> watch::Receiver<usize> {
        self.unread.subscribe()
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Throttled<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.unread.send_modify(|count| *count += 1);
        let (sending, counted) = (self.inner.send(message), Unread(self.unread.clone()));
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
            if !is_long && *self.unread.borrow() < MAX_UNREAD {
                return Some(message);
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}

//! A call's progress and logs, as MCP notifications.
#![expect(deprecated, reason = "MCP has deprecated logging, and its clients still show it")]

use std::{collections::VecDeque, pin::pin, sync::Arc};

use parking_lot::Mutex;
pub use rmcp::model::LoggingLevel;
use rmcp::{
    Peer, RoleServer,
    model::{LoggingMessageNotificationParam, ProgressNotificationParam, ProgressToken},
};
use tokio::sync::Notify;

use crate::tool::{Event, Level, Observer};

/// A guest can log faster than a client reads.
const MAX_QUEUED: usize = 256;

/// Sends a client the progress and log notifications that it wants for one request.
pub struct Notifier<'a> {
    pub peer: &'a Peer<RoleServer>,
    pub token: Option<ProgressToken>,
    pub level: Option<LoggingLevel>,
}

#[derive(Default)]
struct EventQueue {
    state: Mutex<QueueState>,
    changed: Notify,
}

#[derive(Default)]
struct QueueState {
    events: VecDeque<Event>,
    dropped: usize,
    is_closed: bool,
}

impl Notifier<'_> {
    /// Runs `call`, which is given an observer, and sends its events before it returns.
    pub async fn watch<F: Future>(
        &self,
        tool: &str,
        call: impl FnOnce(Option<Observer>) -> F,
    ) -> F::Output {
        if self.token.is_none() && self.level.is_none() {
            return call(None).await;
        }
        let queue = Arc::<EventQueue>::default();
        let (writer, wants_progress, level) = (queue.clone(), self.token.is_some(), self.level);
        let observer = Arc::new(move |event| match &event {
            Event::Progress { .. } if wants_progress => writer.push(event),
            Event::Log { level: event_level, .. } if is_wanted(mcp_level(*event_level), level) => {
                writer.push(event)
            }
            _ => {}
        });
        // Forward concurrently, so that a slow client cannot delay the call's timeout.
        let call = pin!(call(Some(observer)));
        let run = async {
            let outcome = call.await;
            queue.state.lock().is_closed = true;
            queue.changed.notify_one();
            outcome
        };
        // Boxed only when needed: the future is large, and most calls send no events.
        let forward = async {
            queue.changed.notified().await;
            if !queue.state.lock().is_closed_and_empty() {
                Box::pin(self.forward(tool, &queue)).await;
            }
        };
        tokio::join!(biased; run, forward).0
    }

    async fn forward(&self, tool: &str, queue: &EventQueue) {
        let mut last_progress = f64::NEG_INFINITY;
        loop {
            let QueueState { events, dropped, is_closed } =
                std::mem::take(&mut *queue.state.lock());
            for event in events {
                match (event, &self.token) {
                    (Event::Log { level, message }, _) => {
                        self.log(mcp_level(level), tool, message).await
                    }
                    // MCP requires progress to increase with each notification.
                    (Event::Progress { done, total, message }, Some(token))
                        if done.is_finite() && done > last_progress =>
                    {
                        let mut progress = ProgressNotificationParam::new(token.clone(), done);
                        (last_progress, progress.total, progress.message) =
                            (done, total.filter(|total| total.is_finite()), message);
                        _ = self.peer.notify_progress(progress).await;
                    }
                    _ => {}
                }
            }
            if dropped > 0 {
                let message = format!("{dropped} messages came too fast, and were left out");
                self.log(LoggingLevel::Warning, tool, message).await;
            }
            if is_closed {
                return;
            }
            queue.changed.notified().await;
        }
    }

    pub async fn log(&self, level: LoggingLevel, logger: &str, message: String) {
        if is_wanted(level, self.level) {
            let message = LoggingMessageNotificationParam::new(level, message.into());
            // A disconnect is detected by the transport.
            _ = self.peer.notify_logging_message(message.with_logger(logger)).await;
        }
    }

    pub async fn warn(&self, message: String) {
        self.log(LoggingLevel::Warning, "toolcrib", message).await;
    }
}

impl QueueState {
    fn is_closed_and_empty(&self) -> bool {
        self.is_closed && self.events.is_empty()
    }
}

impl EventQueue {
    fn push(&self, event: Event) {
        let mut state = self.state.lock();
        if state.events.len() >= MAX_QUEUED
            && let Some(Event::Log { .. }) = state.events.pop_front()
        {
            state.dropped += 1;
        }
        state.events.push_back(event);
        self.changed.notify_one();
    }
}

fn mcp_level(level: Level) -> LoggingLevel {
    match level {
        Level::Debug => LoggingLevel::Debug,
        Level::Info => LoggingLevel::Info,
        Level::Warn => LoggingLevel::Warning,
        Level::Error => LoggingLevel::Error,
    }
}

fn is_wanted(level: LoggingLevel, minimum: Option<LoggingLevel>) -> bool {
    minimum.is_some_and(|minimum| level as u8 >= minimum as u8)
}

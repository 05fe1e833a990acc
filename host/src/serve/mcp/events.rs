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
const MAX_WAITING: usize = 256;

/// What a client wants to hear of one request.
pub struct Listener<'a> {
    pub peer: &'a Peer<RoleServer>,
    pub token: Option<ProgressToken>,
    pub level: Option<LoggingLevel>,
}

#[derive(Default)]
struct Inbox {
    waiting: Mutex<Waiting>,
    news: Notify,
}

#[derive(Default)]
struct Waiting {
    events: VecDeque<Event>,
    dropped: usize,
    is_closed: bool,
}

impl Listener<'_> {
    /// Runs `call`, which is given an observer, and sends its events before it returns.
    pub async fn watch<F: Future>(
        &self,
        tool: &str,
        call: impl FnOnce(Option<Observer>) -> F,
    ) -> F::Output {
        if self.token.is_none() && self.level.is_none() {
            return call(None).await;
        }
        let inbox = Arc::<Inbox>::default();
        let (writer, wants_progress, level) = (inbox.clone(), self.token.is_some(), self.level);
        let observer = Arc::new(move |event| match &event {
            Event::Progress { .. } if wants_progress => writer.push(event),
            Event::Log { level: own, .. } if is_wanted(on_the_wire(*own), level) => {
                writer.push(event)
            }
            _ => {}
        });
        // Side by side, so that a slow client never keeps a call from its deadline.
        let call = pin!(call(Some(observer)));
        let run = async {
            let outcome = call.await;
            inbox.waiting.lock().is_closed = true;
            inbox.news.notify_one();
            outcome
        };
        // Boxed late, since most calls have nothing to tell and the future for that is large.
        let forward = async {
            inbox.news.notified().await;
            if !inbox.waiting.lock().is_closed_and_empty() {
                Box::pin(self.forward(tool, &inbox)).await;
            }
        };
        tokio::join!(biased; run, forward).0
    }

    async fn forward(&self, tool: &str, inbox: &Inbox) {
        let mut reached = f64::NEG_INFINITY;
        loop {
            let Waiting { events, dropped, is_closed } = std::mem::take(&mut *inbox.waiting.lock());
            for event in events {
                match (event, &self.token) {
                    (Event::Log { level, message }, _) => {
                        self.log(on_the_wire(level), tool, message).await
                    }
                    // MCP has progress rise with each notice.
                    (Event::Progress { done, total, message }, Some(token))
                        if done.is_finite() && done > reached =>
                    {
                        let mut progress = ProgressNotificationParam::new(token.clone(), done);
                        (reached, progress.total, progress.message) =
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
            inbox.news.notified().await;
        }
    }

    pub async fn log(&self, level: LoggingLevel, logger: &str, message: String) {
        if is_wanted(level, self.level) {
            let message = LoggingMessageNotificationParam::new(level, message.into());
            // A client that has gone is noticed elsewhere.
            _ = self.peer.notify_logging_message(message.with_logger(logger)).await;
        }
    }

    pub async fn warn(&self, message: String) {
        self.log(LoggingLevel::Warning, "toolcrib", message).await;
    }
}

impl Waiting {
    fn is_closed_and_empty(&self) -> bool {
        self.is_closed && self.events.is_empty()
    }
}

impl Inbox {
    fn push(&self, event: Event) {
        let mut waiting = self.waiting.lock();
        if waiting.events.len() >= MAX_WAITING
            && let Some(Event::Log { .. }) = waiting.events.pop_front()
        {
            waiting.dropped += 1;
        }
        waiting.events.push_back(event);
        self.news.notify_one();
    }
}

fn on_the_wire(level: Level) -> LoggingLevel {
    match level {
        Level::Debug => LoggingLevel::Debug,
        Level::Info => LoggingLevel::Info,
        Level::Warn => LoggingLevel::Warning,
        Level::Error => LoggingLevel::Error,
    }
}

fn is_wanted(level: LoggingLevel, least: Option<LoggingLevel>) -> bool {
    least.is_some_and(|least| level as u8 >= least as u8)
}

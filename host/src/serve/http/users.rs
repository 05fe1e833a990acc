//! Each user's room in the server, so that one user's flood leaves room for the rest.

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
    response::Response,
};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{refusal::Refusal, sessions::Sessions};
use crate::{config::Config, tool::Caller};

/// A body up to this size is read at once, and a larger one waits for its user's room.
const SMALL_BODY: usize = 16 << 10;
/// The room for a user's larger bodies, in KiB. One that is larger still takes all of it.
const BODY_ROOM: u32 = 64 << 10;
const BODY_PATIENCE: Duration = Duration::from_secs(60);
/// Past this many users, those with nothing under way are forgotten.
const MAX_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Users(Mutex<HashMap<Arc<str>, Arc<User>>>);

pub struct User {
    pub caller: Caller,
    pub sessions: Sessions,
    requests: AtomicU32,

    bodies: Arc<Semaphore>,
}

/// A request under way, which counts until this is dropped.
pub struct Visit(Arc<User>);

impl Users {
    pub fn enter(&self, name: &Arc<str>, config: &Config) -> Result<Visit, Refusal> {
        let mut users = self.0.lock();
        if users.len() >= MAX_REMEMBERED && !users.contains_key(name) {
            users.retain(|_, user| Arc::strong_count(user) > 1);
        }
        let visit = Visit(users.entry(name.clone()).or_insert_with(|| User::new(name)).clone());
        let limit = config.http.max_requests_per_user;
        if visit.0.requests.fetch_add(1, Ordering::Relaxed) >= limit.get() {
            let message = format!(
                "you have {limit} requests under way, which is `max_requests_per_user` under [http]. Wait for some to end"
            );
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        Ok(visit)
    }

    pub fn requests_under_way(&self) -> u32 {
        self.0.lock().values().map(|user| user.requests.load(Ordering::Relaxed)).sum()
    }
}

impl User {
    fn new(name: &Arc<str>) -> Arc<Self> {
        Arc::new(Self {
            caller: Caller::new(name.clone()),
            sessions: Sessions::default(),
            requests: AtomicU32::new(0),

            bodies: Arc::new(Semaphore::new(BODY_ROOM as usize)),
        })
    }

    /// All of a body, and the room that it takes for as long as its request is worked on.
    pub async fn read(
        &self,
        body: Body,
        limit: usize,
        too_long: fn(usize) -> String,
    ) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Refusal> {
        let too_large = || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, too_long(limit));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let at_most = body.size_hint().upper().map_or(limit, |size| size as usize);
        let share = |bytes: usize| (bytes >> 10).min(BODY_ROOM as usize);
        let mut room = match at_most {
            ..=SMALL_BODY => None,
            _ => self.bodies.clone().acquire_many_owned(share(at_most) as u32).await.ok(),
        };
        match tokio::time::timeout(BODY_PATIENCE, Limited::new(body, limit).collect()).await {
            Ok(Ok(whole)) => {
                let bytes = whole.to_bytes();
                let room = room.as_mut().and_then(|room| room.split(share(bytes.len())));
                Ok((bytes, room))
            }
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(_)) => Err(Refusal::new(StatusCode::BAD_REQUEST, "the body broke off")),
            Err(_) => {
                Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took more than a minute"))
            }
        }
    }
}

impl Visit {
    pub fn user(&self) -> Arc<User> {
        self.0.clone()
    }

    pub fn until_sent(self, response: Response) -> Response {
        keep_until_sent(response, self)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.requests.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Drops `kept` when the response has been sent or its client has gone.
pub fn keep_until_sent<T: Send + Unpin + 'static>(response: Response, kept: T) -> Response {
    response.map(|body| Body::new(Keeping { body, _kept: kept }))
}

struct Keeping<T> {
    body: Body,
    _kept: T,
}

impl<T: Unpin> HttpBody for Keeping<T> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

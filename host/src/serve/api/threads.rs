//! `/threads`: lists, reads and deletes a user's conversations.

use std::{io, sync::Arc};

use axum::{
    Extension, Json,
    body::Body,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiState, request::is_valid_id, state::thread_is_busy, storage::with_timeout};
use crate::{
    serve::http::{
        error::HttpError,
        users::{User, keep_until_sent},
    },
    store::{Message, Store, Thread, ThreadPage},
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;
/// Each run reads its whole thread, and sends it to a model. This is about four million tokens.
const MAX_THREAD_BYTES: usize = 16 << 20;
const MAX_THREAD_MESSAGES: usize = 5000;

pub fn no_such_thread() -> HttpError {
    HttpError::new(StatusCode::NOT_FOUND, "you have no such thread")
}

pub fn check_id(id: &str) -> Result<&str, HttpError> {
    is_valid_id(id).then_some(id).ok_or_else(no_such_thread)
}

async fn page(
    store: &dyn Store,
    user: &User,
    id: &str,
    start: usize,
) -> Result<ThreadPage, HttpError> {
    with_timeout(store.page(user.caller.name(), check_id(id)?, start))
        .await?
        .ok_or_else(no_such_thread)
}

/// A thread and all of its messages, unless it is too long to go on with.
pub async fn load(
    store: &dyn Store,
    user: &User,
    id: &str,
) -> Result<(Thread, Vec<Message>), HttpError> {
    let full = |what| {
        HttpError::new(StatusCode::CONFLICT, format!("this thread has {what}. Begin another"))
    };
    let _reading = user.thread_readers.acquire().await;
    let (mut history, mut bytes) = (Vec::new(), 0);
    loop {
        let ThreadPage { thread, mut messages, is_last } =
            page(store, user, id, history.len()).await?;
        bytes += to_json(&messages).len();
        history.append(&mut messages);
        if history.len() >= MAX_THREAD_MESSAGES {
            return Err(full(format!("{MAX_THREAD_MESSAGES} messages")));
        }
        if bytes > MAX_THREAD_BYTES {
            return Err(full(format!("more than {} MiB", MAX_THREAD_BYTES >> 20)));
        }
        if is_last {
            return Ok((thread, history));
        }
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    // Threads and messages always serialize.
    serde_json::to_vec(value).unwrap_or_default()
}

#[derive(Deserialize)]
pub struct Page {
    limit: Option<u32>,
    offset: Option<u32>,
}

type CurrentUser = Extension<Arc<User>>;
type ThreadIdPath = Result<Path<String>, PathRejection>;

pub async fn list(
    State(api): State<Arc<ApiState>>,
    Extension(user): CurrentUser,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>, HttpError> {
    let page =
        page.ok().map(|Query(page)| (page.offset.unwrap_or(0), page.limit.unwrap_or(DEFAULT_PAGE)));
    let bad_page = || {
        HttpError::new(
            StatusCode::BAD_REQUEST,
            format!("`limit` is a number from 1 to {MAX_PAGE}, and `offset` one from 0"),
        )
    };
    let (offset, limit) =
        page.filter(|(_, limit)| (1..=MAX_PAGE).contains(limit)).ok_or_else(bad_page)?;
    let mut threads =
        with_timeout(api.storage.store()?.list(user.caller.name(), offset, limit + 1)).await?;
    let has_more = threads.len() > limit as usize;
    threads.truncate(limit as usize);
    Ok(Json(json!({"threads": threads, "hasMore": has_more})))
}

/// Sends a thread page by page, as fast as the client reads it.
pub async fn read(
    State(api): State<Arc<ApiState>>,
    Extension(user): CurrentUser,
    id: ThreadIdPath,
) -> Result<Response, HttpError> {
    let (store, Path(id)) = (api.storage.store()?, id.map_err(|_| no_such_thread())?);
    let reading = user.thread_readers.clone().acquire_owned().await;
    let first = page(&*store, &user, &id, 0).await?;
    let mut head = to_json(&first.thread);
    head.pop();
    head.extend(br#","messages":["#);
    head.extend(items_of(&first, 0));
    let next = (!first.is_last).then_some(first.messages.len());
    let rest = stream::try_unfold(next, move |next| {
        let (store, user, id) = (store.clone(), user.clone(), id.clone());
        async move {
            let Some(start) = next else { return io::Result::Ok(None) };
            // The status has been sent, so a failure can only break the answer off.
            let page = page(&*store, &user, &id, start).await.map_err(|_| io::ErrorKind::Other)?;
            Ok(Some((
                items_of(&page, start),
                (!page.is_last).then_some(start + page.messages.len()),
            )))
        }
    });
    let body = match next {
        None => Body::from(head),
        Some(_) => Body::from_stream(stream::iter([Ok(head)]).chain(rest)),
    };
    Ok(keep_until_sent(([(CONTENT_TYPE, "application/json")], body).into_response(), reading))
}

/// A page's part of the list of messages. The last page also closes the list and the object.
fn items_of(page: &ThreadPage, start: usize) -> Vec<u8> {
    let mut text = Vec::new();
    for (message, position) in page.messages.iter().zip(start..) {
        text.extend((position > 0).then_some(b','));
        text.extend(to_json(message));
    }
    text.extend(if page.is_last { &b"]}"[..] } else { b"" });
    text
}

pub async fn delete(
    State(api): State<Arc<ApiState>>,
    Extension(user): CurrentUser,
    id: ThreadIdPath,
) -> Result<StatusCode, HttpError> {
    let id = id.map_err(|_| no_such_thread())?;
    let (owner, id) = (user.caller.name(), check_id(&id)?);
    if api.threads_in_use(owner).await?.iter().flatten().any(|in_use| in_use == id) {
        return Err(thread_is_busy());
    }
    let _lock = api.lock_thread(owner, id).await?;
    let deleted = with_timeout(api.storage.store()?.delete(owner, id)).await?;
    deleted.then_some(StatusCode::NO_CONTENT).ok_or_else(no_such_thread)
}

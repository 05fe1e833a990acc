//! `/threads`: lists, reads and deletes a user's conversations.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::StatusCode,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiState, request::is_valid_id, state::thread_is_busy, storage::with_timeout};
use crate::{
    serve::http::{error::HttpError, users::User},
    store::{Message, Store, Thread},
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

pub fn no_such_thread() -> HttpError {
    HttpError::new(StatusCode::NOT_FOUND, "you have no such thread")
}

pub fn check_id(id: &str) -> Result<&str, HttpError> {
    is_valid_id(id).then_some(id).ok_or_else(no_such_thread)
}

pub async fn load(
    store: &dyn Store,
    user: &User,
    id: &str,
) -> Result<(Thread, Vec<Message>), HttpError> {
    with_timeout(store.get(user.caller.name(), check_id(id)?)).await?.ok_or_else(no_such_thread)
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

pub async fn read(
    State(api): State<Arc<ApiState>>,
    Extension(user): CurrentUser,
    id: ThreadIdPath,
) -> Result<Json<Value>, HttpError> {
    let (thread, messages) =
        load(&*api.storage.store()?, &user, &id.map_err(|_| no_such_thread())?).await?;
    let mut thread = json!(thread);
    thread["messages"] = json!(messages);
    Ok(Json(thread))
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

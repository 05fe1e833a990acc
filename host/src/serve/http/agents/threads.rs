//! `/threads`, and the store behind it, of which no answer is awaited for long.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::StatusCode,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, Refusal, User};
use crate::{
    agent::{
        Message,
        threads::{SqlStore, Store, StoreError, Thread},
    },
    registry::Builder,
    serve::Server,
};

const PATIENCE: Duration = Duration::from_secs(5);
const PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

pub enum Threads {
    Given(Arc<dyn Store>),
    /// With what the config said when the store was made.
    Configured(Mutex<(Option<String>, Arc<dyn Store>)>),
}

impl Threads {
    pub fn new(builder: &Builder) -> io::Result<Self> {
        let store = Arc::new(SqlStore::new(builder.database()?));
        Ok(Self::Configured(Mutex::new((builder.config.http.database.clone(), store))))
    }

    pub fn in_store(store: Arc<dyn Store>) -> Self {
        Self::Given(store)
    }

    pub fn store(&self, server: &Server) -> Result<Arc<dyn Store>, Refusal> {
        let mut current = match self {
            Self::Given(store) => return Ok(store.clone()),
            Self::Configured(current) => current.lock(),
        };
        let config = server.config();
        if let Some(builder) = server.builder().filter(|_| config.http.database != current.0) {
            let database = builder.clone().config((*config).clone()).database().map_err(failed)?;
            *current = (config.http.database.clone(), Arc::new(SqlStore::new(database)));
        }
        Ok(current.1.clone())
    }

    /// Logs at once if a database that the config names cannot be used. It never returns.
    pub async fn check(&self, server: &Server) {
        if let (Some(_), Ok(store)) = (&server.config().http.database, self.store(server)) {
            _ = promptly(store.list("", 0, 1)).await;
        }
        std::future::pending().await
    }
}

pub async fn promptly<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, Refusal> {
    let result = tokio::time::timeout(PATIENCE, operation).await;
    result.map_err(|_| failed("the database did not answer in time"))?.map_err(failed)
}

/// The cause may name the database, so only the log has it.
fn failed(cause: impl ToString) -> Refusal {
    tracing::error!(cause = ?cause.to_string(), "the store of threads failed");
    Refusal::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        "the store of threads failed. The server's log says why",
    )
}

pub fn no_such_thread() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "you have no such thread")
}

/// Keeps from the store what no id has, and a database may refuse.
pub fn checked(id: &str) -> Result<&str, Refusal> {
    let is_an_id = id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_an_id.then_some(id).ok_or_else(no_such_thread)
}

pub async fn load(
    store: &dyn Store,
    user: &User,
    id: &str,
) -> Result<(Thread, Vec<Message>), Refusal> {
    promptly(store.get(user.caller.name(), checked(id)?)).await?.ok_or_else(no_such_thread)
}

#[derive(Deserialize)]
pub struct Page {
    limit: Option<u32>,
    offset: Option<u32>,
}

type Asker = Extension<Arc<User>>;
type Id = Result<Path<String>, PathRejection>;

pub async fn list(
    State(app): State<Arc<App>>,
    Extension(user): Asker,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let page = page.ok().map(|Query(page)| (page.offset.unwrap_or(0), page.limit.unwrap_or(PAGE)));
    let bad_page = || {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            format!("`limit` is a number from 1 to {MAX_PAGE}, and `offset` one from 0"),
        )
    };
    let (offset, limit) =
        page.filter(|(_, limit)| (1..=MAX_PAGE).contains(limit)).ok_or_else(bad_page)?;
    let mut threads =
        promptly(app.threads.store(&app.server)?.list(user.caller.name(), offset, limit + 1))
            .await?;
    let has_more = threads.len() > limit as usize;
    threads.truncate(limit as usize);
    Ok(Json(json!({"threads": threads, "hasMore": has_more})))
}

pub async fn read(
    State(app): State<Arc<App>>,
    Extension(user): Asker,
    id: Id,
) -> Result<Json<Value>, Refusal> {
    let (thread, messages) =
        load(&*app.threads.store(&app.server)?, &user, &id.map_err(|_| no_such_thread())?).await?;
    let mut thread = json!(thread);
    thread["messages"] = json!(messages);
    Ok(Json(thread))
}

pub async fn delete(
    State(app): State<Arc<App>>,
    Extension(user): Asker,
    id: Id,
) -> Result<StatusCode, Refusal> {
    let id = id.map_err(|_| no_such_thread())?;
    user.runs.check_is_idle(&id)?;
    let deleted =
        promptly(app.threads.store(&app.server)?.delete(user.caller.name(), checked(&id)?)).await?;
    deleted.then_some(StatusCode::NO_CONTENT).ok_or_else(no_such_thread)
}

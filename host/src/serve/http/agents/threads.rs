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

use super::{
    App, Refusal, User, is_an_id,
    roster::{Link, Roster},
    runs,
};
use crate::{
    agent::{
        Message,
        threads::{SqlStore, Store, StoreError, Thread},
    },
    grant::Sensitive,
    registry::{Builder, Database},
    serve::Server,
};

const PATIENCE: Duration = Duration::from_secs(5);
const PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

pub struct Threads {
    given: Option<Arc<dyn Store>>,
    configured: Mutex<Configured>,
}

#[derive(Clone)]
struct Configured {
    /// What the config said when this was made.
    database: Option<Sensitive<String>>,
    store: Arc<dyn Store>,
    roster: Option<Arc<Roster>>,
}

impl Configured {
    fn new(builder: &Builder) -> io::Result<Self> {
        let database = builder.database()?;
        let roster = match &database {
            Database::Postgres(url) => Some(Arc::new(Roster::new(url.clone()))),
            Database::Sqlite(_) => None,
        };
        let store = Arc::new(SqlStore::new(database));
        Ok(Self { database: builder.config.http.database.clone(), store, roster })
    }
}

impl Threads {
    pub fn new(builder: &Builder) -> io::Result<Self> {
        Ok(Self { given: None, configured: Mutex::new(Configured::new(builder)?) })
    }

    pub fn keep_in(&mut self, store: Arc<dyn Store>) {
        self.given = Some(store);
    }

    pub fn store(&self, server: &Server) -> Result<Arc<dyn Store>, Refusal> {
        self.given.clone().map_or_else(|| Ok(self.configured(server)?.store), Ok)
    }

    /// The way to the other replicas, if the database is one that they can share.
    pub(super) async fn link(&self, server: &Server) -> Result<Option<Arc<Link>>, Refusal> {
        let Some(roster) = self.configured(server)?.roster else { return Ok(None) };
        promptly(roster.link()).await.map(Some)
    }

    fn configured(&self, server: &Server) -> Result<Configured, Refusal> {
        let (mut current, config) = (self.configured.lock(), server.config());
        if let Some(builder) = server.builder().filter(|_| config.http.database != current.database)
        {
            *current =
                Configured::new(&builder.clone().config((*config).clone())).map_err(failed)?;
        }
        Ok(current.clone())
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

pub fn checked(id: &str) -> Result<&str, Refusal> {
    is_an_id(id).then_some(id).ok_or_else(no_such_thread)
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
    let _lock = runs::lock_if_idle(&app, &user, checked(&id)?).await?;
    let deleted = promptly(app.threads.store(&app.server)?.delete(user.caller.name(), &id)).await?;
    deleted.then_some(StatusCode::NO_CONTENT).ok_or_else(no_such_thread)
}

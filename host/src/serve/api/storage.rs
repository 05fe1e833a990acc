//! The store of threads that the config names. Store calls time out after 5 s.

use std::{io, sync::Arc, time::Duration};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::Runs;
use crate::{
    config::Sensitive,
    project::{Database, Project},
    serve::{Server, http::error::HttpError},
    store::{
        SqlStore, Store, StoreError,
        replicas::{Replica, Replicas},
    },
};

const TIMEOUT: Duration = Duration::from_secs(5);

/// Follows the config: a reload that changes `database` opens the new one.
pub struct Storage {
    server: Server,
    runs: Arc<Runs>,
    /// A store set by the embedding program, which overrides the configured one.
    custom_store: Option<Arc<dyn Store>>,
    backend: Mutex<Backend>,
}

#[derive(Clone)]
struct Backend {
    /// The `http.database` setting that this was opened with.
    database: Option<Sensitive<String>>,
    store: Arc<dyn Store>,
    replicas: Option<Arc<Replicas>>,
}

impl Backend {
    fn new(project: &Project, runs: Arc<Runs>) -> io::Result<Self> {
        let database = project.database()?;
        let replicas = match &database {
            Database::Postgres(url) => Some(Replicas::new(
                url.clone(),
                Arc::new(move |owner, command| _ = runs.apply_command(owner, command)),
            )),
            Database::Sqlite(_) => None,
        };
        let (store, replicas) = (Arc::new(SqlStore::new(database)), replicas.map(Arc::new));
        Ok(Self { database: project.config.http.database.clone(), store, replicas })
    }
}

impl Storage {
    pub fn new(server: Server, runs: Arc<Runs>) -> io::Result<Self> {
        let backend = Mutex::new(Backend::new(&server.project(), runs.clone())?);
        Ok(Self { server, runs, custom_store: None, backend })
    }

    pub fn set_store(&mut self, store: Arc<dyn Store>) {
        self.custom_store = Some(store);
    }

    pub(super) fn store(&self) -> Result<Arc<dyn Store>, HttpError> {
        self.custom_store.clone().map_or_else(|| Ok(self.backend()?.store), Ok)
    }

    /// This replica's registration in the shared database. `None` with SQLite.
    pub(super) async fn replica(&self) -> Result<Option<Arc<Replica>>, HttpError> {
        let Some(replicas) = self.backend()?.replicas else { return Ok(None) };
        with_timeout(replicas.connect()).await.map(Some)
    }

    fn backend(&self) -> Result<Backend, HttpError> {
        let mut current = self.backend.lock();
        if self.server.config().http.database != current.database {
            *current =
                Backend::new(&self.server.project(), self.runs.clone()).map_err(store_error)?;
        }
        Ok(current.clone())
    }
}

pub async fn with_timeout<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, HttpError> {
    let result = tokio::time::timeout(TIMEOUT, operation).await;
    result.map_err(|_| store_error("the database did not answer in time"))?.map_err(store_error)
}

/// The cause may reveal details of the database, so it is logged and not sent to the client.
fn store_error(cause: impl ToString) -> HttpError {
    tracing::error!(cause = ?cause.to_string(), "the store of threads failed");
    HttpError::new(
        StatusCode::INTERNAL_SERVER_ERROR,
        "the store of threads failed. The server's log says why",
    )
}

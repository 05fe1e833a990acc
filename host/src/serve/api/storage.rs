//! The store of threads that the config names. Store calls time out after 5 s.

use std::{io, sync::Arc, time::Duration};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::Runs;
use crate::{
    config::Sensitive,
    project::{Database, Project},
    serve::{Server, http::refusal::Refusal},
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
    /// The program's own store, in place of the config's.
    given: Option<Arc<dyn Store>>,
    configured: Mutex<Configured>,
}

#[derive(Clone)]
struct Configured {
    /// What the config said when this was made.
    database: Option<Sensitive<String>>,
    store: Arc<dyn Store>,
    replicas: Option<Arc<Replicas>>,
}

impl Configured {
    fn new(project: &Project, runs: Arc<Runs>) -> io::Result<Self> {
        let database = project.database()?;
        let replicas = match &database {
            Database::Postgres(url) => Some(Replicas::new(
                url.clone(),
                Arc::new(move |owner, command| _ = runs.carry_out(owner, command)),
            )),
            Database::Sqlite(_) => None,
        };
        let (store, replicas) = (Arc::new(SqlStore::new(database)), replicas.map(Arc::new));
        Ok(Self { database: project.config.http.database.clone(), store, replicas })
    }
}

impl Storage {
    pub fn new(server: Server, runs: Arc<Runs>) -> io::Result<Self> {
        let configured = Mutex::new(Configured::new(&server.project(), runs.clone())?);
        Ok(Self { server, runs, given: None, configured })
    }

    pub fn keep_in(&mut self, store: Arc<dyn Store>) {
        self.given = Some(store);
    }

    pub(super) fn store(&self) -> Result<Arc<dyn Store>, Refusal> {
        self.given.clone().map_or_else(|| Ok(self.configured()?.store), Ok)
    }

    /// This replica's connection to the others, if the database is one that replicas can share.
    pub(super) async fn replica(&self) -> Result<Option<Arc<Replica>>, Refusal> {
        let Some(replicas) = self.configured()?.replicas else { return Ok(None) };
        with_timeout(replicas.link()).await.map(Some)
    }

    fn configured(&self) -> Result<Configured, Refusal> {
        let mut current = self.configured.lock();
        if self.server.config().http.database != current.database {
            *current =
                Configured::new(&self.server.project(), self.runs.clone()).map_err(failed)?;
        }
        Ok(current.clone())
    }
}

pub async fn with_timeout<T>(
    operation: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, Refusal> {
    let result = tokio::time::timeout(TIMEOUT, operation).await;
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

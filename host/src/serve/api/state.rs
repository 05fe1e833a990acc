//! What the agents' routes share.

use std::{io, sync::Arc};

use axum::http::StatusCode;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Runs,
    storage::{Storage, with_timeout},
};
use crate::{
    serve::{
        Server,
        http::{error::HttpError, users::User},
    },
    store::ThreadLock,
    view::View,
};

pub struct ApiState {
    pub(super) server: Server,
    pub storage: Storage,
    pub runs: Arc<Runs>,
}

impl ApiState {
    pub fn new(server: Server) -> io::Result<Self> {
        let runs = Arc::<Runs>::default();
        Ok(Self { storage: Storage::new(server.clone(), runs.clone())?, server, runs })
    }

    /// Probes the configured database, so that a failure is logged at startup.
    pub fn check_database(&self) -> Option<AbortOnDropHandle<()>> {
        self.server.config().http.database.as_ref()?;
        let store = self.storage.store().ok()?;
        let check = async move { _ = with_timeout(store.list("", 0, 1)).await };
        Some(AbortOnDropHandle::new(tokio::spawn(check)))
    }

    pub(super) async fn view(&self, user: &User) -> Result<View, HttpError> {
        let view = self.server.connected_view(&user.caller).await;
        view.map_err(|_| {
            HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the plugins did not load")
        })
    }

    /// For each of the user's runs, on all replicas, its thread if it has one.
    pub(super) async fn threads_in_use(
        &self,
        owner: &str,
    ) -> Result<Vec<Option<String>>, HttpError> {
        match self.storage.replica().await? {
            Some(replica) => with_timeout(replica.threads(owner)).await,
            None => Ok(self.runs.threads(owner)),
        }
    }

    /// Stops other processes from running or deleting the thread.
    pub(super) async fn lock_thread(
        &self,
        owner: &str,
        thread: &str,
    ) -> Result<ThreadLock, HttpError> {
        with_timeout(self.storage.store()?.try_lock(owner, thread))
            .await?
            .ok_or_else(thread_is_busy)
    }
}

pub fn thread_is_busy() -> HttpError {
    HttpError::new(
        StatusCode::CONFLICT,
        "this thread has a run under way. Wait for it, or cancel it",
    )
}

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
        http::{refusal::Refusal, users::User},
    },
    store::ThreadLock,
    view::View,
};

pub struct Api {
    pub(super) server: Server,
    pub storage: Storage,
    pub runs: Arc<Runs>,
}

impl Api {
    pub fn new(server: Server) -> io::Result<Self> {
        let runs = Arc::<Runs>::default();
        Ok(Self { storage: Storage::new(server.clone(), runs.clone())?, server, runs })
    }

    /// Logs at once if a database that the config names cannot be used.
    pub fn check_database(&self) -> Option<AbortOnDropHandle<()>> {
        self.server.config().http.database.as_ref()?;
        let store = self.storage.store().ok()?;
        let check = async move { _ = with_timeout(store.list("", 0, 1)).await };
        Some(AbortOnDropHandle::new(tokio::spawn(check)))
    }

    pub(super) async fn view(&self, user: &User) -> Result<View, Refusal> {
        let view = self.server.connected_view(&user.caller).await;
        view.map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the plugins did not load"))
    }

    /// For each of the user's runs, on all replicas, its thread if it has one.
    pub(super) async fn threads_in_use(&self, owner: &str) -> Result<Vec<Option<String>>, Refusal> {
        match self.storage.replica().await? {
            Some(replica) => with_timeout(replica.threads(owner)).await,
            None => Ok(self.runs.threads(owner)),
        }
    }

    /// Keeps other processes off a thread.
    pub(super) async fn lock_thread(
        &self,
        owner: &str,
        thread: &str,
    ) -> Result<ThreadLock, Refusal> {
        with_timeout(self.storage.store()?.try_lock(owner, thread))
            .await?
            .ok_or_else(thread_is_busy)
    }
}

pub fn thread_is_busy() -> Refusal {
    Refusal::new(StatusCode::CONFLICT, "this thread has a run under way. Wait for it, or cancel it")
}

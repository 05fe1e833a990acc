//! Counts one run against its user's limit, on all replicas, for as long as it lasts.

use std::{collections::HashMap, sync::Arc};

use axum::http::StatusCode;
use tokio::{sync::oneshot, task::JoinHandle};

use super::{
    ApiState, Runs, request::new_id, runs::RunControls, state::thread_is_busy,
    storage::with_timeout,
};
use crate::{serve::http::error::HttpError, store::replicas::Replica, tool::CancellationToken};

/// Dropping this unregisters the run, both on this replica and in the database.
pub struct ActiveRun {
    pub owner: String,
    pub id: String,
    pub cancellation: CancellationToken,
    runs: Arc<Runs>,
    replica: Option<Arc<Replica>>,
}

/// A question that can be answered until this is dropped.
struct OpenQuestion<'a>(&'a ActiveRun, &'a str);

impl ActiveRun {
    pub async fn begin(
        api: &ApiState,
        owner: &str,
        thread: Option<&str>,
    ) -> Result<Self, HttpError> {
        let (id, limit) = (new_id("resp")?, api.server.config().http.max_streams_per_user);
        let admit = |others: &[Option<String>]| {
            if others.len() >= limit.get() as usize {
                let message = format!(
                    "you have {limit} runs under way, which is `max_streams_per_user` under [http]. Wait for one to end"
                );
                return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
            let is_in_use = others.iter().flatten().any(|other| Some(other.as_str()) == thread);
            if is_in_use { Err(thread_is_busy()) } else { Ok(()) }
        };
        let replica = api.storage.replica().await?;
        let cancellation =
            replica.as_ref().map(|replica| replica.lost.child_token()).unwrap_or_default();
        let controls = RunControls {
            thread: thread.map(str::to_owned),
            cancellation: cancellation.clone(),
            questions: HashMap::new(),
            thread_lock: None,
        };
        // Check the local count first, so that a flood of requests does not reach the database.
        api.runs.add(owner, &id, controls, admit)?;
        let run =
            Self { owner: owner.to_owned(), id, cancellation, runs: api.runs.clone(), replica };
        if let Some(replica) = &run.replica {
            with_timeout(replica.add_run(owner, &run.id, thread, admit)).await??;
        }
        if let Some(thread) = thread {
            let lock = run.end_on_error(api.lock_thread(owner, thread)).await?;
            run.update(|controls| controls.thread_lock = Some(lock));
        }
        Ok(run)
    }

    /// Registers a question, calls `show` to send it to the user, and waits for the answer.
    pub async fn ask(&self, question: &str, show: impl FnOnce()) -> bool {
        let ((sender, answer), _open) = (oneshot::channel(), OpenQuestion(self, question));
        self.update(|controls| controls.questions.insert(question.to_owned(), sender));
        if let Some(replica) = &self.replica
            && with_timeout(replica.set_question(&self.owner, &self.id, question, true))
                .await
                .is_err()
        {
            return false;
        }
        show();
        answer.await.unwrap_or(false)
    }

    /// Unregisters the run now, so that the client can start another as soon as it sees the end.
    pub async fn end(&self) {
        if let Some(removal) = self.remove() {
            _ = with_timeout(async { Ok(removal.await) }).await;
        }
    }

    /// Runs a step that may refuse the request, and then [ends](Self::end) the run if it does.
    pub async fn end_on_error<T>(
        &self,
        step: impl Future<Output = Result<T, HttpError>>,
    ) -> Result<T, HttpError> {
        let result = step.await;
        if result.is_err() {
            self.end().await;
        }
        result
    }

    fn update<T>(&self, change: impl FnOnce(&mut RunControls) -> T) -> Option<T> {
        self.runs.update(&self.owner, &self.id, change)
    }

    fn remove(&self) -> Option<JoinHandle<()>> {
        self.runs.remove(&self.owner, &self.id)?;
        Some(tokio::spawn(self.replica.clone()?.remove_run(self.id.clone())))
    }
}

impl Drop for ActiveRun {
    fn drop(&mut self) {
        self.remove();
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let Self(run, question) = *self;
        let unanswered = run.update(|controls| controls.questions.remove(question)).flatten();
        if let Some((replica, _)) = run.replica.clone().zip(unanswered) {
            let [owner, id, question] = [&run.owner, &run.id, question].map(str::to_owned);
            tokio::spawn(async move { replica.set_question(&owner, &id, &question, false).await });
        }
    }
}

//! The active runs on this replica, with their threads and pending approvals.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    store::{ThreadLock, replicas::RunCommand},
    tool::CancellationToken,
};

/// Keyed by owner and then by id, so that no user can reach another's run, even with its id.
#[derive(Default)]
pub struct Runs(Mutex<HashMap<String, HashMap<String, RunControls>>>);

pub(super) struct RunControls {
    pub thread: Option<String>,
    pub cancellation: CancellationToken,
    pub questions: HashMap<String, oneshot::Sender<bool>>,
    /// Stops other processes from running or deleting the thread.
    pub thread_lock: Option<ThreadLock>,
}

impl Runs {
    pub fn total(&self) -> usize {
        self.0.lock().values().map(HashMap::len).sum()
    }

    /// For each of the user's runs, its thread if it has one.
    pub(super) fn threads(&self, owner: &str) -> Vec<Option<String>> {
        threads_of(self.0.lock().get(owner))
    }

    /// Adds a run, if `admit` accepts the threads of its owner's other runs.
    pub(super) fn add<E>(
        &self,
        owner: &str,
        id: &str,
        run: RunControls,
        admit: impl FnOnce(&[Option<String>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut owners = self.0.lock();
        admit(&threads_of(owners.get(owner)))?;
        owners.entry(owner.to_owned()).or_default().insert(id.to_owned(), run);
        Ok(())
    }

    pub(super) fn remove(&self, owner: &str, id: &str) -> Option<RunControls> {
        let mut owners = self.0.lock();
        let run = owners.get_mut(owner)?.remove(id);
        if owners[owner].is_empty() {
            owners.remove(owner);
        }
        run
    }

    /// `None` if there is no such run here.
    pub(super) fn update<T>(
        &self,
        owner: &str,
        id: &str,
        change: impl FnOnce(&mut RunControls) -> T,
    ) -> Option<T> {
        self.0.lock().get_mut(owner)?.get_mut(id).map(change)
    }

    /// Applies a command. Returns `false` if the run, or the question that the command answers,
    /// does not exist on this replica.
    pub(super) fn apply_command(
        &self,
        owner: &str,
        RunCommand { stream, answer }: &RunCommand,
    ) -> bool {
        let apply_command = |run: &mut RunControls| match answer {
            Some((question, is_approved)) => run
                .questions
                .remove(question)
                .is_some_and(|sender| sender.send(*is_approved).is_ok()),
            None => {
                run.cancellation.cancel();
                true
            }
        };
        self.update(owner, stream, apply_command).unwrap_or(false)
    }
}

fn threads_of(runs: Option<&HashMap<String, RunControls>>) -> Vec<Option<String>> {
    runs.into_iter().flat_map(HashMap::values).map(|run| run.thread.clone()).collect()
}

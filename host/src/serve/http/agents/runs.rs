//! One user's runs under way: how many, on which threads, and what they wait to have approved.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use axum::{Json, http::StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Posted, Refusal, User, new_id};
use crate::{Config, tool::CancellationToken};

/// A user's runs are reached only through that user, so no other can so much as name one.
#[derive(Default)]
pub struct Runs(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: HashMap<String, Controls>,
    threads: HashSet<String>,
}

#[derive(Default)]
struct Controls {
    cancellation: CancellationToken,
    questions: HashMap<String, oneshot::Sender<bool>>,
}

/// A run's place among its user's. However the run ends, dropping this gives the place back.
pub struct Seat {
    user: Arc<User>,
    pub id: String,
    pub cancellation: CancellationToken,
    thread: Option<String>,
}

impl Runs {
    pub fn count(&self) -> usize {
        self.0.lock().by_id.len()
    }

    pub fn check_is_idle(&self, thread: &str) -> Result<(), Refusal> {
        if self.0.lock().threads.contains(thread) { Err(busy()) } else { Ok(()) }
    }
}

fn busy() -> Refusal {
    Refusal::new(StatusCode::CONFLICT, "this thread has a run under way. Wait for it, or cancel it")
}

impl Seat {
    pub fn take(user: &Arc<User>, config: &Config, thread: Option<&str>) -> Result<Self, Refusal> {
        let (id, limit) = (new_id("resp")?, config.http.max_streams_per_user);
        let mut table = user.runs.0.lock();
        if table.by_id.len() >= limit.get() as usize {
            let message = format!(
                "you have {limit} runs under way, which is `max_streams_per_user` under [http]. Wait for one to end"
            );
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        if thread.is_some_and(|thread| !table.threads.insert(thread.to_owned())) {
            return Err(busy());
        }
        let cancellation = table.by_id.entry(id.clone()).or_default().cancellation.clone();
        Ok(Self { user: user.clone(), id, cancellation, thread: thread.map(str::to_owned) })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut table = self.user.runs.0.lock();
        table.by_id.remove(&self.id);
        self.thread.iter().for_each(|thread| _ = table.threads.remove(thread));
    }
}

/// Opens a question of the run `stream`, and returns what brings its answer.
pub fn ask(user: &User, stream: &str, question: &str) -> oneshot::Receiver<bool> {
    let (sender, answer) = oneshot::channel();
    if let Some(run) = user.runs.0.lock().by_id.get_mut(stream) {
        run.questions.insert(question.to_owned(), sender);
    }
    answer
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approval {
    stream_id: String,
    approval_id: String,
    decision: Decision,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Approve,
    Deny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cancellation {
    stream_id: String,
}

pub async fn approve(Posted(user, approval): Posted<Approval>) -> Result<Json<Value>, Refusal> {
    let mut table = user.runs.0.lock();
    let run = table.by_id.get_mut(&approval.stream_id).ok_or_else(no_such_stream)?;
    let question = run.questions.remove(&approval.approval_id);
    let answered =
        question.and_then(|question| question.send(approval.decision == Decision::Approve).ok());
    let gone = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            "no such call waits for approval. It may have been decided, or have timed out",
        )
    };
    answered.map(|()| Json(json!({"ok": true}))).ok_or_else(gone)
}

pub async fn cancel(
    Posted(user, Cancellation { stream_id }): Posted<Cancellation>,
) -> Result<Json<Value>, Refusal> {
    user.runs.0.lock().by_id.get(&stream_id).ok_or_else(no_such_stream)?.cancellation.cancel();
    Ok(Json(json!({"ok": true})))
}

fn no_such_stream() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "you have no such stream. It may have ended")
}

//! One user's runs under way: how many, on which threads, and what they wait to have approved.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use axum::{Json, extract::State, http::StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    App, Posted, Refusal, User, is_an_id, new_id,
    roster::{Link, Order},
    threads::promptly,
};
use crate::{agent::threads::ThreadLock, tool::CancellationToken};

/// Those on this replica. They are reached only through their user, so no other can so much as name one.
#[derive(Default)]
pub struct Runs(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: HashMap<String, Controls>,
    threads: HashSet<String>,
}

struct Controls {
    cancellation: CancellationToken,
    questions: HashMap<String, oneshot::Sender<bool>>,
    /// Keeps other processes off the run's thread.
    thread_lock: Option<ThreadLock>,
}

/// A run's place among its user's. However the run ends, dropping this gives the place back.
pub struct Seat {
    pub user: Arc<User>,
    pub id: String,
    pub cancellation: CancellationToken,
    thread: Option<String>,
    link: Option<Arc<Link>>,
}

/// A question that can be answered until this is dropped.
struct Open<'a>(&'a Seat, &'a str);

impl Runs {
    pub fn count(&self) -> usize {
        self.0.lock().by_id.len()
    }

    /// Whether there is such a run here, with any such question.
    pub(super) fn carry_out(&self, Order { stream, answer }: &Order) -> bool {
        let mut table = self.0.lock();
        let Some(run) = table.by_id.get_mut(stream) else { return false };
        match answer {
            Some((question, yes)) => {
                run.questions.remove(question).is_some_and(|asker| asker.send(*yes).is_ok())
            }
            None => {
                run.cancellation.cancel();
                true
            }
        }
    }
}

/// How many runs the user has, on all replicas.
pub async fn count(app: &App, user: &User) -> Result<usize, Refusal> {
    match app.threads.link(&app.server).await? {
        Some(link) => Ok(promptly(link.threads(user.caller.name())).await?.len()),
        None => Ok(user.runs.count()),
    }
}

/// Locks a thread that has no run under way.
pub async fn lock_if_idle(app: &App, user: &User, thread: &str) -> Result<ThreadLock, Refusal> {
    let is_busy = match app.threads.link(&app.server).await? {
        Some(link) => {
            promptly(link.threads(user.caller.name())).await?.contains(&Some(thread.to_owned()))
        }
        None => user.runs.0.lock().threads.contains(thread),
    };
    if is_busy { Err(busy()) } else { lock(app, user, thread).await }
}

async fn lock(app: &App, user: &User, thread: &str) -> Result<ThreadLock, Refusal> {
    let store = app.threads.store(&app.server)?;
    promptly(store.try_lock(user.caller.name(), thread)).await?.ok_or_else(busy)
}

fn busy() -> Refusal {
    Refusal::new(StatusCode::CONFLICT, "this thread has a run under way. Wait for it, or cancel it")
}

impl Seat {
    pub async fn take(app: &App, user: &Arc<User>, thread: Option<&str>) -> Result<Self, Refusal> {
        let (id, limit) = (new_id("resp")?, app.server.config().http.max_streams_per_user);
        let admit = |others: usize, is_on_the_thread: bool| {
            if others >= limit.get() as usize {
                let message = format!(
                    "you have {limit} runs under way, which is `max_streams_per_user` under [http]. Wait for one to end"
                );
                return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, message));
            }
            if is_on_the_thread { Err(busy()) } else { Ok(()) }
        };
        let link = app.threads.link(&app.server).await?;
        let cancellation = link.as_ref().map(|link| link.lost.child_token()).unwrap_or_default();
        // This replica's own count comes first, so that a flood does not reach the database.
        let seat = {
            let (mut table, thread) = (user.runs.0.lock(), thread.map(str::to_owned));
            admit(
                table.by_id.len(),
                thread.as_ref().is_some_and(|thread| table.threads.contains(thread)),
            )?;
            table.threads.extend(thread.clone());
            let controls = Controls {
                cancellation: cancellation.clone(),
                questions: HashMap::new(),
                thread_lock: None,
            };
            table.by_id.insert(id.clone(), controls);
            Self { user: user.clone(), id, cancellation, thread, link }
        };
        if let Some(link) = &seat.link {
            let admits = |others: &[_]| {
                admit(others.len(), thread.is_some() && others.contains(&seat.thread))
            };
            promptly(link.enter(user, &seat.id, thread, admits)).await??;
        }
        if let Some(thread) = thread {
            let held = lock(app, user, thread).await?;
            if let Some(run) = user.runs.0.lock().by_id.get_mut(&seat.id) {
                run.thread_lock = Some(held);
            }
        }
        Ok(seat)
    }

    /// Opens a question, has `show` put it to the user, and waits for the answer.
    pub async fn ask(&self, question: &str, show: impl FnOnce()) -> bool {
        let ((sender, answer), _open) = (oneshot::channel(), Open(self, question));
        if let Some(run) = self.user.runs.0.lock().by_id.get_mut(&self.id) {
            run.questions.insert(question.to_owned(), sender);
        }
        if let Some(link) = &self.link
            && promptly(link.set_question(self.user.caller.name(), &self.id, question, true))
                .await
                .is_err()
        {
            return false;
        }
        show();
        answer.await.unwrap_or(false)
    }

    /// Gives the place back now, so that a client who is then told of the end may start another at once.
    pub async fn leave(&self) {
        if let Some(leaving) = self.vacate() {
            _ = promptly(async { Ok(leaving.await) }).await;
        }
    }

    fn vacate(&self) -> Option<tokio::task::JoinHandle<()>> {
        let mut table = self.user.runs.0.lock();
        table.by_id.remove(&self.id)?;
        self.thread.iter().for_each(|thread| _ = table.threads.remove(thread));
        Some(tokio::spawn(self.link.clone()?.leave(self.id.clone())))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.vacate();
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        let Seat { user, id, link, .. } = self.0;
        let is_unanswered = user
            .runs
            .0
            .lock()
            .by_id
            .get_mut(id)
            .and_then(|run| run.questions.remove(self.1))
            .is_some();
        if let Some(link) = link.clone().filter(|_| is_unanswered) {
            let (user, id, question) = (user.clone(), id.clone(), self.1.to_owned());
            tokio::spawn(async move {
                link.set_question(user.caller.name(), &id, &question, false).await
            });
        }
    }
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

pub async fn approve(
    State(app): State<Arc<App>>,
    Posted(user, Approval { stream_id, approval_id, decision }): Posted<Approval>,
) -> Result<Json<Value>, Refusal> {
    let order =
        Order { stream: stream_id, answer: Some((approval_id, decision == Decision::Approve)) };
    give(
        &app,
        &user,
        &order,
        "no such call of yours waits for approval. It may have been decided, or have timed out",
    )
    .await
}

pub async fn cancel(
    State(app): State<Arc<App>>,
    Posted(user, Cancellation { stream_id }): Posted<Cancellation>,
) -> Result<Json<Value>, Refusal> {
    let order = Order { stream: stream_id, answer: None };
    give(&app, &user, &order, "you have no such stream. It may have ended").await
}

async fn give(
    app: &App,
    user: &User,
    order: &Order,
    otherwise: &str,
) -> Result<Json<Value>, Refusal> {
    let has_ids = is_an_id(&order.stream)
        && order.answer.as_ref().is_none_or(|(question, _)| is_an_id(question));
    let is_given = has_ids
        && match app.threads.link(&app.server).await? {
            Some(link) => promptly(link.pass(user.caller.name(), order)).await?,
            None => user.runs.carry_out(order),
        };
    is_given
        .then(|| Json(json!({"ok": true})))
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, otherwise.to_owned()))
}

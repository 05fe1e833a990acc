//! `/chat` and `/invocations`, which start runs.

use std::{
    convert::Infallible,
    error::Error,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse::KeepAlive},
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    ApiState,
    active_run::ActiveRun,
    input,
    request::{MAX_MESSAGE_CHARS, UserJson, new_id},
    response::ResponseWriter,
    storage::with_timeout,
    threads,
};
use crate::{
    agent::{Agent, Approver, Journal, Message, Plugins, Question, Ready, Run, Stop},
    serve::http::{
        error::HttpError,
        users::{User, keep_until_sent},
    },
    store::{Store, Thread},
    view::View,
};

const MAX_TITLE_CHARS: usize = 80;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Chat {
    message: String,
    thread_id: Option<String>,
    agent: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Invocation {
    input: Value,
    agent: Option<String>,
}

/// A `/chat` run. It saves its steps to a thread, and asks its client for approvals.
struct ChatRun {
    run: ActiveRun,
    store: Arc<dyn Store>,
    thread: String,
    writer: Arc<Mutex<ResponseWriter>>,
}

pub async fn chat(
    State(api): State<Arc<ApiState>>,
    UserJson(user, chat): UserJson<Chat>,
) -> Result<Response, HttpError> {
    check_message("message", &chat.message)?;
    let thread = chat.thread_id.clone().map_or_else(|| new_id("thread"), Ok)?;
    let run = ActiveRun::begin(&api, user.caller.name(), Some(threads::check_id(&thread)?)).await?;
    let store = api.storage.store()?;
    let view = run.end_on_error(api.view(&user)).await?;
    let (ready, history) =
        run.end_on_error(open_thread(&view, &user, &*store, &thread, &chat)).await?;

    let (sender, mut events) = mpsc::unbounded_channel();
    let writer = Arc::new(Mutex::new(ResponseWriter::new(
        &run.id,
        Some(&thread),
        ready.name(),
        now(),
        Some(sender),
    )));
    let mut options = run_options(&view, &run, &writer);
    let cancels_when_dropped = run.cancellation.clone().drop_guard();
    let chat_run = Arc::new(ChatRun { run, store, thread, writer });
    options.history = history;
    options.approver = Some(chat_run.clone());
    options.journal = Some(chat_run.clone());
    // Spawned, so that finished steps are saved even if the client disconnects.
    tokio::spawn(async move {
        let answer = ready.run(chat.message, options).await;
        chat_run.run.end().await;
        chat_run.writer.lock().finish(answer);
    });

    let events = stream::poll_fn(move |cx| events.poll_recv(cx)).map(Ok::<_, Infallible>);
    let response = ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()));
    Ok(keep_until_sent(response.into_response(), cancels_when_dropped))
}

pub async fn invoke(
    State(api): State<Arc<ApiState>>,
    UserJson(user, Invocation { input, agent }): UserJson<Invocation>,
) -> Result<Response, HttpError> {
    let (history, input) =
        input::read(input).map_err(|why| HttpError::new(StatusCode::BAD_REQUEST, why))?;
    check_message("input", &input)?;
    let run = ActiveRun::begin(&api, user.caller.name(), None).await?;
    let view = run.end_on_error(api.view(&user)).await?;
    let ready = run.end_on_error(prepare(&view, agent.as_deref())).await?;
    let writer =
        Arc::new(Mutex::new(ResponseWriter::new(&run.id, None, ready.name(), now(), None)));
    let answer = ready.run(input, Run { history, ..run_options(&view, &run, &writer) }).await;
    run.end().await;
    let status = if matches!(answer.stop, Stop::Model(_)) {
        StatusCode::BAD_GATEWAY
    } else {
        StatusCode::OK
    };
    Ok((status, Json(writer.lock().finish(answer))).into_response())
}

/// Prepares the agent, and then stores the user's message. Returns the agent and the earlier
/// history.
async fn open_thread(
    view: &View,
    user: &User,
    store: &dyn Store,
    id: &str,
    chat: &Chat,
) -> Result<(Ready, Vec<Message>), HttpError> {
    let (owner, user_message) =
        (user.caller.name(), [Message::User { content: chat.message.clone() }]);
    if chat.thread_id.is_none() {
        let ready = prepare(view, chat.agent.as_deref()).await?;
        let title = chat
            .message
            .trim()
            .chars()
            .take(MAX_TITLE_CHARS)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let (agent, now) = (chat.agent.as_ref().map(|_| ready.name()), now());
        with_timeout(store.create(
            owner,
            &Thread { id: id.to_owned(), agent, title, created_at: now, updated_at: now },
            &user_message,
        ))
        .await?;
        return Ok((ready, Vec::new()));
    }
    let (thread, history) = threads::load(store, user, id).await?;
    let ready = prepare(view, chat.agent.as_deref().or(thread.agent.as_deref())).await?;
    let exists = with_timeout(store.append(owner, id, &user_message, now())).await?;
    exists.then_some((ready, history)).ok_or_else(threads::no_such_thread)
}

async fn prepare(view: &View, name: Option<&str>) -> Result<Ready, HttpError> {
    let agent = Agent::find(view, name);
    let agent = agent.map_err(|error| HttpError::new(StatusCode::NOT_FOUND, error.to_string()))?;
    let ready = agent.prepare(&Plugins::from(view.host.clone())).await;
    ready.map_err(|error| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

/// The view's caller has its user's quota, so the run's calls count toward that.
fn run_options(view: &View, run: &ActiveRun, writer: &Arc<Mutex<ResponseWriter>>) -> Run {
    let (writer, cancellation) = (writer.clone(), run.cancellation.clone());
    Run { caller: view.caller.clone(), cancellation, ..Run::default() }
        .with_observer(move |event| writer.lock().observe(event))
}

fn check_message(key: &str, text: &str) -> Result<(), HttpError> {
    if text.trim().is_empty() || text.chars().count() > MAX_MESSAGE_CHARS {
        return Err(HttpError::new(
            StatusCode::BAD_REQUEST,
            format!("`{key}` has to say something, in at most {MAX_MESSAGE_CHARS} characters"),
        ));
    }
    Ok(())
}

fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

#[async_trait]
impl Approver for ChatRun {
    async fn approves(&self, question: Question<'_>) -> bool {
        let Ok(id) = new_id("approval") else { return false };
        self.run.ask(&id, || self.writer.lock().ask(&id, question)).await
    }
}

#[async_trait]
impl Journal for ChatRun {
    async fn keep(&self, step: &[Message]) -> Result<(), Box<dyn Error + Send + Sync>> {
        match with_timeout(self.store.append(&self.run.owner, &self.thread, step, now())).await {
            Ok(true) => Ok(()),
            Ok(false) => Err("its thread has been deleted".into()),
            Err(_) => Err("the store of threads failed. The server's log says why".into()),
        }
    }
}

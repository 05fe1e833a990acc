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
use tokio::sync::mpsc;

use super::{
    Api,
    active_run::ActiveRun,
    request::{MAX_MESSAGE_CHARS, Posted, new_id},
    response::Writer,
    storage::with_timeout,
    threads,
};
use crate::{
    agent::{Agent, Approver, Journal, Message, Plugins, Question, Ready, Run, Stop},
    serve::http::{
        refusal::Refusal,
        users::{User, keep_until_sent},
    },
    store::{Store, Thread},
    view::View,
};

const MAX_TITLE_CHARS: usize = 80;
/// Each run reads its whole thread, and sends it to a model.
const MAX_THREAD_MESSAGES: usize = 5000;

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
    input: String,
    agent: Option<String>,
}

/// A run that has a thread to write to, and a client to ask.
struct ChatRun {
    run: ActiveRun,
    store: Arc<dyn Store>,
    thread: String,
    writer: Arc<Mutex<Writer>>,
}

pub async fn chat(
    State(api): State<Arc<Api>>,
    Posted(user, chat): Posted<Chat>,
) -> Result<Response, Refusal> {
    check_message("message", &chat.message)?;
    let thread = chat.thread_id.clone().map_or_else(|| new_id("thread"), Ok)?;
    let run = ActiveRun::begin(&api, user.caller.name(), Some(threads::checked(&thread)?)).await?;
    let store = api.storage.store()?;
    let view = api.view(&user).await?;
    let (ready, history) = open_thread(&view, &user, &*store, &thread, &chat).await?;

    let (sender, mut events) = mpsc::unbounded_channel();
    let writer = Arc::new(Mutex::new(Writer::new(
        &run.id,
        Some(&thread),
        ready.name(),
        now(),
        Some(sender),
    )));
    let mut terms = terms(&view, &run, &writer);
    let cancels_when_dropped = run.cancellation.clone().drop_guard();
    let chat_run = Arc::new(ChatRun { run, store, thread, writer });
    terms.history = history;
    terms.approver = Some(chat_run.clone());
    terms.journal = Some(chat_run.clone());
    // On a task of its own, so that what was done is kept even when the client has gone.
    tokio::spawn(async move {
        let answer = ready.run(chat.message, terms).await;
        chat_run.run.end().await;
        chat_run.writer.lock().finish(answer);
    });

    let events = stream::poll_fn(move |cx| events.poll_recv(cx)).map(Ok::<_, Infallible>);
    let response = ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()));
    Ok(keep_until_sent(response.into_response(), cancels_when_dropped))
}

pub async fn invoke(
    State(api): State<Arc<Api>>,
    Posted(user, Invocation { input, agent }): Posted<Invocation>,
) -> Result<Response, Refusal> {
    check_message("input", &input)?;
    let run = ActiveRun::begin(&api, user.caller.name(), None).await?;
    let view = api.view(&user).await?;
    let ready = prepare(&view, agent.as_deref()).await?;
    let writer = Arc::new(Mutex::new(Writer::new(&run.id, None, ready.name(), now(), None)));
    let answer = ready.run(input, terms(&view, &run, &writer)).await;
    run.end().await;
    let status = if matches!(answer.stop, Stop::Model(_)) {
        StatusCode::BAD_GATEWAY
    } else {
        StatusCode::OK
    };
    Ok((status, Json(writer.lock().finish(answer))).into_response())
}

/// Sets the agent up, and then stores the message. Returns what was said before it.
async fn open_thread(
    view: &View,
    user: &User,
    store: &dyn Store,
    id: &str,
    chat: &Chat,
) -> Result<(Ready, Vec<Message>), Refusal> {
    let (owner, said) = (user.caller.name(), [Message::User { content: chat.message.clone() }]);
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
            &said,
        ))
        .await?;
        return Ok((ready, Vec::new()));
    }
    let (thread, history) = threads::load(store, user, id).await?;
    if history.len() >= MAX_THREAD_MESSAGES {
        return Err(Refusal::new(
            StatusCode::CONFLICT,
            format!("this thread has {MAX_THREAD_MESSAGES} messages. Begin another"),
        ));
    }
    let ready = prepare(view, chat.agent.as_deref().or(thread.agent.as_deref())).await?;
    let is_there = with_timeout(store.append(owner, id, &said, now())).await?;
    is_there.then_some((ready, history)).ok_or_else(threads::no_such_thread)
}

async fn prepare(view: &View, name: Option<&str>) -> Result<Ready, Refusal> {
    let agent = Agent::find(view, name);
    let agent = agent.map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error.to_string()))?;
    let ready = agent.prepare(&Plugins::from(view.host.clone())).await;
    ready.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

/// The view's caller has its user's quota, so the run's calls count toward that.
fn terms(view: &View, run: &ActiveRun, writer: &Arc<Mutex<Writer>>) -> Run {
    let (writer, cancellation) = (writer.clone(), run.cancellation.clone());
    Run { caller: view.caller.clone(), cancellation, ..Run::default() }
        .with_observer(move |event| writer.lock().observe(event))
}

fn check_message(key: &str, text: &str) -> Result<(), Refusal> {
    if text.trim().is_empty() || text.chars().count() > MAX_MESSAGE_CHARS {
        return Err(Refusal::new(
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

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
    App, MAX_MESSAGE_CHARS, Posted, Refusal, User, host, new_id,
    response::Writer,
    runs::Seat,
    threads::{self, promptly},
};
use crate::{
    agent::{
        Agent, Approver, Journal, Message, Plugins, Question, Ready, Run, Stop,
        threads::{Store, Thread},
    },
    serve::http::users::keep_until_sent,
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

/// A run's ties to its thread and its client.
struct Ties {
    seat: Seat,
    store: Arc<dyn Store>,
    thread: String,
    writer: Arc<Mutex<Writer>>,
}

pub async fn chat(
    State(app): State<Arc<App>>,
    Posted(user, chat): Posted<Chat>,
) -> Result<Response, Refusal> {
    check_message("message", &chat.message)?;
    let thread = chat.thread_id.clone().map_or_else(|| new_id("thread"), Ok)?;
    let seat = Seat::take(&app, &user, Some(threads::checked(&thread)?)).await?;
    let store = app.threads.store(&app.server)?;
    let (ready, history) = open_thread(&app, &user, &*store, &thread, &chat).await?;

    let (sender, mut events) = mpsc::unbounded_channel();
    let writer = Arc::new(Mutex::new(Writer::new(
        &seat.id,
        Some(&thread),
        ready.name(),
        now(),
        Some(sender),
    )));
    let mut terms = terms(&user, &seat, &writer);
    let cancels_when_dropped = seat.cancellation.clone().drop_guard();
    let ties = Arc::new(Ties { seat, store, thread, writer });
    terms.history = history;
    terms.approver = Some(ties.clone());
    terms.journal = Some(ties.clone());
    // On a task of its own, so that what was done is kept even when the client has gone.
    tokio::spawn(async move {
        let answer = ready.run(chat.message, terms).await;
        ties.seat.leave().await;
        ties.writer.lock().finish(answer);
    });

    let events = stream::poll_fn(move |cx| events.poll_recv(cx)).map(Ok::<_, Infallible>);
    let response = ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()));
    Ok(keep_until_sent(response.into_response(), cancels_when_dropped))
}

pub async fn invoke(
    State(app): State<Arc<App>>,
    Posted(user, Invocation { input, agent }): Posted<Invocation>,
) -> Result<Response, Refusal> {
    check_message("input", &input)?;
    let seat = Seat::take(&app, &user, None).await?;
    let ready = prepare(&app, &user, agent.as_deref()).await?;
    let writer = Arc::new(Mutex::new(Writer::new(&seat.id, None, ready.name(), now(), None)));
    let answer = ready.run(input, terms(&user, &seat, &writer)).await;
    seat.leave().await;
    let status = if matches!(answer.stop, Stop::Model(_)) {
        StatusCode::BAD_GATEWAY
    } else {
        StatusCode::OK
    };
    Ok((status, Json(writer.lock().finish(answer))).into_response())
}

/// Sets the agent up, and then stores the message. Returns what was said before it.
async fn open_thread(
    app: &App,
    user: &User,
    store: &dyn Store,
    id: &str,
    chat: &Chat,
) -> Result<(Ready, Vec<Message>), Refusal> {
    let (owner, said) = (user.caller.name(), [Message::User { content: chat.message.clone() }]);
    if chat.thread_id.is_none() {
        let ready = prepare(app, user, chat.agent.as_deref()).await?;
        let title = chat
            .message
            .trim()
            .chars()
            .take(MAX_TITLE_CHARS)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let (agent, now) = (chat.agent.as_ref().map(|_| ready.name()), now());
        promptly(store.create(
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
    let ready = prepare(app, user, chat.agent.as_deref().or(thread.agent.as_deref())).await?;
    let is_there = promptly(store.append(owner, id, &said, now())).await?;
    is_there.then_some((ready, history)).ok_or_else(threads::no_such_thread)
}

async fn prepare(app: &App, user: &User, name: Option<&str>) -> Result<Ready, Refusal> {
    let host = host(app).await?;
    let agent = Agent::find(&host.snapshot(), &user.caller, name);
    let agent = agent.map_err(|error| Refusal::new(StatusCode::NOT_FOUND, error.to_string()))?;
    let ready = agent.prepare(&Plugins::from(host.clone())).await;
    ready.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))
}

fn terms(user: &User, seat: &Seat, writer: &Arc<Mutex<Writer>>) -> Run {
    let (writer, cancellation) = (writer.clone(), seat.cancellation.clone());
    Run { caller: user.caller.clone(), cancellation, ..Run::default() }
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
impl Approver for Ties {
    async fn approves(&self, question: Question<'_>) -> bool {
        let Ok(id) = new_id("approval") else { return false };
        self.seat.ask(&id, || self.writer.lock().ask(&id, question)).await
    }
}

#[async_trait]
impl Journal for Ties {
    async fn keep(&self, step: &[Message]) -> Result<(), Box<dyn Error + Send + Sync>> {
        match promptly(self.store.append(self.seat.user.caller.name(), &self.thread, step, now()))
            .await
        {
            Ok(true) => Ok(()),
            Ok(false) => Err("its thread has been deleted".into()),
            Err(_) => Err("the store of threads failed. The server's log says why".into()),
        }
    }
}

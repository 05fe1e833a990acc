//! `/approve` and `/cancel`, which reach a run on any replica.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Api,
    request::{Posted, is_an_id},
    storage::with_timeout,
};
use crate::{
    serve::http::{refusal::Refusal, users::User},
    store::replicas::RunCommand,
};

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
    State(api): State<Arc<Api>>,
    Posted(user, Approval { stream_id, approval_id, decision }): Posted<Approval>,
) -> Result<Json<Value>, Refusal> {
    let command = RunCommand {
        stream: stream_id,
        answer: Some((approval_id, decision == Decision::Approve)),
    };
    give(
        &api,
        &user,
        &command,
        "no such call of yours waits for approval. It may have been decided, or have timed out",
    )
    .await
}

pub async fn cancel(
    State(api): State<Arc<Api>>,
    Posted(user, Cancellation { stream_id }): Posted<Cancellation>,
) -> Result<Json<Value>, Refusal> {
    let command = RunCommand { stream: stream_id, answer: None };
    give(&api, &user, &command, "you have no such stream. It may have ended").await
}

async fn give(
    api: &Api,
    user: &User,
    command: &RunCommand,
    otherwise: &str,
) -> Result<Json<Value>, Refusal> {
    let has_ids = is_an_id(&command.stream)
        && command.answer.as_ref().is_none_or(|(question, _)| is_an_id(question));
    let is_given = has_ids
        && match api.storage.replica().await? {
            Some(replica) => with_timeout(replica.pass(user.caller.name(), command)).await?,
            None => api.runs.carry_out(user.caller.name(), command),
        };
    is_given
        .then(|| Json(json!({"ok": true})))
        .ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, otherwise.to_owned()))
}

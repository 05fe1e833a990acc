//! `/approve` and `/cancel`, which reach a run on any replica.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ApiState,
    request::{UserJson, is_valid_id},
    storage::with_timeout,
};
use crate::{
    serve::http::{error::HttpError, users::User},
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
    State(api): State<Arc<ApiState>>,
    UserJson(user, Approval { stream_id, approval_id, decision }): UserJson<Approval>,
) -> Result<Json<Value>, HttpError> {
    let command = RunCommand {
        stream: stream_id,
        answer: Some((approval_id, decision == Decision::Approve)),
    };
    send_command(
        &api,
        &user,
        &command,
        "no such call of yours waits for approval. It may have been decided, or have timed out",
    )
    .await
}

pub async fn cancel(
    State(api): State<Arc<ApiState>>,
    UserJson(user, Cancellation { stream_id }): UserJson<Cancellation>,
) -> Result<Json<Value>, HttpError> {
    let command = RunCommand { stream: stream_id, answer: None };
    send_command(&api, &user, &command, "you have no such stream. It may have ended").await
}

async fn send_command(
    api: &ApiState,
    user: &User,
    command: &RunCommand,
    not_found_message: &str,
) -> Result<Json<Value>, HttpError> {
    let has_valid_ids = is_valid_id(&command.stream)
        && command.answer.as_ref().is_none_or(|(question, _)| is_valid_id(question));
    let is_delivered = has_valid_ids
        && match api.storage.replica().await? {
            Some(replica) => {
                with_timeout(replica.send_command(user.caller.name(), command)).await?
            }
            None => api.runs.apply_command(user.caller.name(), command),
        };
    is_delivered
        .then(|| Json(json!({"ok": true})))
        .ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, not_found_message.to_owned()))
}

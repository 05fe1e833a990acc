//! The table of the agents' routes.

use std::sync::Arc;

use axum::{
    Router,
    http::header,
    routing::{get, post},
};

use super::{ApiState, chat, control, info, threads};

impl ApiState {
    pub fn routes(self) -> Router {
        Router::new()
            .route("/chat", post(chat::chat))
            .route("/invocations", post(chat::invoke))
            .route("/approve", post(control::approve))
            .route("/cancel", post(control::cancel))
            .route("/threads", get(threads::list))
            .route("/threads/{id}", get(threads::read).delete(threads::delete))
            .route("/info", get(info::info))
            .with_state(Arc::new(self))
    }
}

/// Serves the OpenAPI document, which needs no authentication.
pub fn openapi<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let document = ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    Router::new().route("/openapi.json", get(document))
}

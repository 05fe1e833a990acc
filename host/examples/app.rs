//! Toolcrib's routes in an axum app, behind the app's own sign-in, with a tool that is a function.
//!
//! `cargo run --example app` serves MCP at <http://127.0.0.1:8080/tools/mcp>, for the key `ada-key`.

use std::error::Error;

use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
    routing::get,
};
use toolcrib::{
    CallContext, Config, Host,
    registry::Builder,
    serve::{Server, http::Routes},
    tool::{Caller, Effect, Tool},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// The order's number.
    id: u32,
}

/// The app, with Toolcrib under `/tools`.
pub async fn app(builder: Builder) -> Result<Router, Box<dyn Error>> {
    // The caller comes from the sign-in, so no model can ask for another user's order.
    let find = async |context: CallContext, order: Order| {
        Ok::<_, String>(format!("order {} of {} has shipped", order.id, context.caller.name()))
    };
    let find = Tool::from_fn_with_context("find", "Finds one of the user's orders.", find);
    let host = builder
        .tools("orders", [find.with_effect(Effect::Read)])
        // The config can name this variable, as in `key_env = "MODEL_KEY"`.
        .secrets(|name| (name == "MODEL_KEY").then(|| "from-the-vault".to_owned()))
        .load()
        .await?;

    let tools = Routes::new(Server::from(host))?.into_router().layer(middleware::from_fn(sign_in));
    Ok(Router::new().route("/", get("The shop")).nest("/tools", tools))
}

/// Stands in for the app's real sign-in. All that Toolcrib needs from it is the `Caller`.
async fn sign_in(mut request: Request, next: Next) -> Result<Response, StatusCode> {
    let user = match request.headers().get("authorization").map(|value| value.as_bytes()) {
        Some(b"Bearer ada-key") => "ada",
        Some(b"Bearer bo-key") => "bo",
        _ => return Err(StatusCode::UNAUTHORIZED),
    };
    request.extensions_mut().insert(Caller::new(user));
    Ok(next.run(request).await)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let app = app(Host::builder().config(Config::find(".")?).default_plugin_dir()).await?;
    Ok(axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8080").await?, app).await?)
}

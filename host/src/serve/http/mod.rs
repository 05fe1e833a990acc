//! The server on HTTP: MCP at `/mcp`, the agents' routes, and what an operator needs around them.
//!
//! [`Http`] is a whole server, with tokens. [`Routes`] is for an axum app with a sign-in of its own.

mod connections;
mod guard;
mod listener;
mod mcp;
mod metrics;
pub(super) mod refusal;
mod routes;
mod sessions;
pub(super) mod tokens;
pub(super) mod users;

pub use guard::Auth;
pub use listener::Http;
pub use routes::Routes;
pub use tokens::{TokenError, Tokens};

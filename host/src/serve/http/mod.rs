//! The HTTP server: MCP at `/mcp`, the agents' routes, health checks and metrics.
//!
//! [`Http`] is a standalone server with token authentication. [`Routes`] mounts in an axum app that
//! does its own authentication.

mod connections;
pub(super) mod error;
mod guard;
mod listener;
mod mcp;
mod message;
mod metrics;
mod routes;
mod sessions;
pub(super) mod tokens;
pub(super) mod users;

pub use guard::Auth;
pub use listener::Http;
pub use routes::Routes;
pub use tokens::{TokenError, Tokens};

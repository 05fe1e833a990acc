//! Offers a host's plugins to MCP clients, and its agents over HTTP.

#[cfg(feature = "http")]
mod api;
#[cfg(feature = "mcp-http")]
pub mod http;
pub(crate) mod mcp;
mod server;

pub use server::{ServeError, Server};

//! Offers a host's tools to MCP clients.

mod handler;
mod stdio;
mod wire;

pub use stdio::{ServeError, stdio};

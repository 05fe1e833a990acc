//! Offers a host's plugins to MCP clients.

mod calls;
mod events;
mod handler;
#[cfg(feature = "http")]
pub mod http;
mod lines;
mod outbox;
mod prompts;
mod resources;
mod server;
mod stdio;
mod wire;

pub use server::{ServeError, Server};

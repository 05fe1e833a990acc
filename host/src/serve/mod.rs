//! Offers a host's plugins to MCP clients.

mod events;
mod handler;
#[cfg(feature = "http")]
pub mod http;
mod lines;
mod prompts;
mod resources;
mod server;
mod stdio;
mod wire;

pub use server::{ServeError, Server};

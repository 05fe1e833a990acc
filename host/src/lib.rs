//! A plugin host that gives AI agents tools without trusting the tools.
//!
//! A plugin is a WebAssembly component. A [`Host`] puts every plugin's tools in one index, and
//! runs each call in a fresh instance, under limits on fuel, time, memory and output.
//!
//! ```no_run
//! use serde_json::json;
//! use toolcrib::Host;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let host = Host::builder().plugin_dir("plugins").load().await?;
//! let output = host.call("text.stats", json!({"text": "two words"})).await?;
//! println!("{}", output.text());
//! # Ok(()) }
//! ```
//!
//! # Features
//!
//! With `default-features = false` the crate is the sandbox, the index and dispatch.
//!
//! | feature | adds |
//! |---|---|
//! | `upstream` | the client for MCP servers |
//! | `agent` | agents, and the clients for models |
//! | `serve` | that, and the MCP server, on standard input and output |
//! | `http` | the server on HTTP |
//! | `install` | fetching and publishing plugins |
//! | `cli` (default) | all of those, and the `toolcrib` binary |

#[cfg(feature = "agent")]
pub mod agent;
mod audit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod config;
mod files;
pub mod grant;
#[cfg(feature = "install")]
pub mod install;
pub mod plugin;
pub mod registry;
mod sandbox;
#[cfg(feature = "serve")]
pub mod serve;
pub mod tool;
mod upstream;
mod web;

pub use config::Config;
pub use registry::{Host, LoadError};
pub use tool::{CallContext, CallError, ErrorKind, Output};

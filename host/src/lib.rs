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
//! | `mcp` | the MCP server, on standard input and output |
//! | `mcp-http` | that, and the MCP server on HTTP |
//! | `serve` | `mcp` and `agent`, so that agents are tools too |
//! | `http` | `mcp-http` and `agent`, with the agents' routes and their threads |
//! | `install` | fetching and publishing plugins |
//! | `cli` (default) | all of those, and the `toolcrib` binary |

#![warn(unnameable_types)]
// The full build, which has every module, is the one that checks for unused code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "agent")]
pub mod agent;
mod audit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod config;
mod files;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod grant;
mod host;
#[cfg(feature = "install")]
pub mod install;
mod load;
pub mod plugin;
mod project;
mod sandbox;
#[cfg(feature = "mcp")]
pub mod serve;
#[cfg(feature = "agent")]
mod store;
pub mod tool;
mod upstream;
mod view;
mod web;

pub use config::Config;
pub use host::Host;
pub use load::LoadError;
pub use tool::{CallContext, CallError, ErrorKind, Output};

/// What goes with a [`Host`]: its builder, what it has loaded, and what it found wrong.
pub mod registry {
    pub use crate::{
        audit::AuditError,
        host::{BindError, Builder, Host, LookupError, Snapshot, Stats},
        load::{LoadError, PluginInfo, Problem, ProblemKind, Severity},
        project::trust::Untrusted,
        view::View,
    };
}

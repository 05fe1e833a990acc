//! The client of MCP servers: keeps each one connected, and offers its tools like any others.

#[cfg_attr(not(feature = "upstream"), path = "absent.rs")]
mod connection;
#[cfg(feature = "upstream")]
mod convert;
#[cfg(feature = "upstream")]
mod http;
#[cfg(feature = "upstream")]
mod lines;
#[cfg(feature = "upstream")]
mod listener;
#[cfg(feature = "upstream")]
mod listing;
#[cfg(feature = "upstream")]
mod process;
mod provider;
#[cfg(feature = "upstream")]
mod repair;
mod status;
mod supervisor;
mod target;
#[cfg(feature = "upstream")]
mod throttle;

pub use status::{DownReason, ListDefect, ServerStatus, ToolList};
pub use supervisor::{Upstream, Upstreams};
pub use target::{Endpoint, StartCheck, Target};

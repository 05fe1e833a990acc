//! End-to-end tests: real guests, through the library, the command line and MCP.

mod build;
mod cache;
mod cli;
mod config;
mod dispatch;
mod limits;
mod loading;
mod mcp;
mod samples;
mod state;
mod support;

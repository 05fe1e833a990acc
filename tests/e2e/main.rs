//! End-to-end tests: real guests, through the library, the command line and MCP.

mod audit;
mod build;
mod cache;
mod cli;
mod config;
mod connect;
mod dispatch;
mod files;
mod folders;
mod functions;
mod granted_samples;
mod grants;
mod http;
mod limits;
mod listing;
mod loading;
mod mcp;
mod mcp_parts;
mod network;
mod plain;
mod reload;
mod samples;
mod state;
mod support;
mod upstream;

//! The routes for agents. They use the agent runtime, and know nothing of models or tools.

mod active_run;
mod chat;
mod control;
mod info;
mod input;
mod request;
mod response;
mod routes;
mod runs;
mod state;
mod storage;
mod threads;

pub use routes::openapi;
pub use runs::Runs;
pub use state::ApiState;

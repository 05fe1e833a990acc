//! Agents: a model in a loop with tools, under one budget and one approval gate.
//!
//! ```no_run
//! use toolcrib::{Config, Host, agent::{Agent, Plugins, run_agent}};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let plugins = Plugins::from(Host::builder().config(Config::read("toolcrib.toml")?).default_plugin_dir());
//! let counter = Agent::new("You count words.").tools(|plugins| plugins.get("text")?.toolkit());
//! let answer = run_agent(&counter, "How long is this question?", &plugins).await?;
//! println!("{}", answer.text);
//! # Ok(()) }
//! ```

mod calls;
mod clock;
mod definition;
mod error;
mod gate;
mod message;
mod model;
mod order;
mod plugins;
mod ready;
mod run;
#[cfg(feature = "http")]
pub mod threads;

pub use definition::Agent;
pub use error::AgentError;
pub use gate::{ApproveAll, Approver, Question};
pub use message::{Message, ToolCall, Usage};
pub use model::ModelError;
pub use plugins::{Catalog, Plugin, Plugins};
pub use ready::Ready;
pub use run::{Answer, Event, Journal, Run, Stop};

/// Sets an agent up and runs it once, with nobody to approve a call. It is an error unless the agent
/// ends by itself. [`Agent::prepare`] and [`Ready::run`] give more say.
pub async fn run_agent(
    agent: &Agent,
    input: impl Into<String>,
    plugins: &Plugins,
) -> Result<Answer, AgentError> {
    let answer = agent.prepare(plugins).await?.run(input, Run::default()).await;
    match answer.stop {
        Stop::Done => Ok(answer),
        _ => Err(AgentError::Stopped(Box::new(answer))),
    }
}

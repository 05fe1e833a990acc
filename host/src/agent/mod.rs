//! Agents: a model in a loop with tools, under one budget and one approval gate.
//!
//! ```no_run
//! use toolcrib::{Config, Host, agent::{Agent, Plugins, run_agent}};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = Config::read("toolcrib.toml")?;
//! let plugins = Plugins::from(Host::builder().config(config).default_plugin_dir());
//! let counter = Agent::new("You count words.").tools(|plugins| plugins.get("text")?.toolkit());
//! let answer = run_agent(&counter, "How long is this question?", &plugins).await?;
//! println!("{}", answer.text);
//! # Ok(()) }
//! ```

mod answer;
mod approver;
mod calls;
mod clock;
mod definition;
mod delegate;
mod error;
mod gate;
mod model;
mod order;
mod plugins;
mod prepare;
mod ready;
mod run;
mod state;
mod terms;
mod usage;

pub use answer::{Answer, Stop};
pub use approver::{ApproveAll, Approver, Question};
pub use definition::Agent;
pub(crate) use delegate::agent_tools;
pub use error::AgentError;
pub use model::{LeftOut, ModelError};
pub use plugins::{Catalog, Plugin, Plugins};
pub use ready::Ready;
pub use terms::{Event, Journal, Run};
pub use usage::Usage;

pub use crate::store::{Attached, Message, ToolCall};

/// Storage for conversations, so that a later run can continue them.
#[cfg(feature = "http")]
pub mod threads {
    pub use crate::{
        project::Database,
        store::{SqlStore, Store, StoreError, Thread, ThreadLock, ThreadPage},
    };
}

/// Prepares an agent and runs it once, denying any call that needs approval. Fails unless the run
/// ends with [`Stop::Done`]. For more control, use [`Agent::prepare`] and [`Ready::run`].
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

//! An agent with a whole plugin's tools, one tool of another, and a function of this program.
//!
//! `cargo run --example agent -- "Where is my order?"`, beside a config with a `[model.default]`.

use toolcrib::{
    Config, Host,
    agent::{Agent, Plugins, run_agent},
    tool::{Effect, Options, Tool},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct City {
    /// The city's name.
    city: String,
}

/// The closure runs once, when the agent is set up.
pub fn support() -> Agent {
    Agent::new("You help customers.").tools(|plugins| {
        let weather = Tool::from_fn("get_weather", "Gets the weather.", async |at: City| {
            Ok::<_, String>(format!("It is mild in {}.", at.city))
        });
        Ok(plugins
            .get("text")?
            .toolkit()?
            .merge(plugins.get("files")?.toolkit_with(Options::only(["read"]))?)?
            .with(weather.with_effect(Effect::Read))?)
    })
}

/// Prints the answer to the question on the command line.
#[tokio::main]
pub async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let question = std::env::args().nth(1).ok_or("ask a question")?;
    let plugins = Plugins::from(Host::builder().config(Config::find(".")?).default_plugin_dir());
    println!("{}", run_agent(&support(), question, &plugins).await?.text);
    Ok(())
}

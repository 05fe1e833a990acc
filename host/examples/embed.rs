//! Toolcrib inside a Rust program. After `toolcrib build sample-plugins`, run it with
//! `cargo run --example embed`.

use std::{error::Error, fs, path::Path};

use serde::Deserialize;
use serde_json::json;
use toolcrib::{Config, Host, registry::Builder};

#[derive(Deserialize)]
struct Stats {
    words: usize,
}

/// Loads two samples from `folder`, and says what came of calling them.
pub async fn run(builder: Builder, folder: &Path) -> Result<Vec<String>, Box<dyn Error>> {
    // A config is TOML or plain data, and a plugin is a file or bytes.
    let mut config = Config::parse("plugin.text.only = ['stats']")?;
    config.plugin.entry("runaway".to_owned()).or_default().limits.fuel = Some(1_000_000);
    let host = builder
        .config(config)
        .plugin(folder.join("text.wasm"))
        .component("runaway", fs::read(folder.join("runaway.wasm"))?)
        .load()
        .await?;

    let stats: Stats = host
        .call("text.stats", json!({"text": "tools without trusting the tools"}))
        .await?
        .parse()?;
    let mut lines = vec![format!("{} words", stats.words)];

    if let Err(error) = host.call("runaway.spin", json!({})).await {
        lines.extend([error.kind().to_string(), error.to_string()]);
    }
    Ok(lines)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    println!("{}", run(Host::builder(), Path::new("plugins")).await?.join("\n"));
    Ok(())
}

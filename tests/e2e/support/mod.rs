//! What the tests share.

pub mod client;
pub mod costly;
pub mod guests;
pub mod model;
mod process;
mod project;
pub mod provider;
#[cfg(unix)]
pub mod scene;
pub mod served;
pub mod web;

use std::sync::Arc;

pub use guests::{guest, scripted};
pub use process::Process;
pub use project::{Project, Run, assert_says};
use serde_json::json;
use tokio::{sync::Notify, task::JoinHandle};
use toolcrib::{CallContext, CallError, Config, Host, Output, registry::Builder};

pub fn builder(config: &str) -> Builder {
    Host::builder()
        .home(guests::scratch().join("home"))
        .cache_dir(guests::shared_cache())
        .config(Config::parse(config).unwrap())
}

/// A host with these test guests.
pub async fn host(guests: &[&str], config: &str) -> Host {
    guests
        .iter()
        .fold(builder(config), |builder, name| builder.component(*name, guest(name)))
        .load()
        .await
        .unwrap()
}

/// A builder for the project's own config, plugins and home.
pub fn project_builder(project: &Project) -> Builder {
    Host::builder()
        .home(project.home())
        .workspace(project.root())
        .cache_dir(guests::shared_cache())
        .config(Config::read_or_empty(project.root().join("toolcrib.toml")).unwrap())
        .default_plugin_dir()
}

/// The warnings of the host's current snapshot, a line for each.
pub fn warnings(host: &Host) -> String {
    host.snapshot().warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

/// Starts a call of the guest `mischief`, loaded as `plugin`, and returns once the guest is running.
pub async fn start_mischief(
    host: &Host,
    plugin: &str,
    how: &str,
    context: CallContext,
) -> JoinHandle<Result<Output, CallError>> {
    let started = Arc::new(Notify::new());
    let signal = started.clone();
    let context = context.with_observer(move |_| signal.notify_one());
    let (host, tool, arguments) =
        (host.clone(), format!("{plugin}.misbehave"), json!({"how": how}));
    let mut call =
        tokio::spawn(async move { host.call_with(&tool, arguments, &context).await.result });
    tokio::select! {
        () = started.notified() => call,
        ended = &mut call => panic!("the guest did not start: {ended:?}"),
    }
}

/// Waits for something that happens in the background.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("it never happened");
}

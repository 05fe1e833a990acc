//! `toolcrib serve`

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::SetOnce;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

use super::{Exit, Project, terminal};
use crate::{Config, Host, LoadError, serve::ServeError, tool::Limits};

pub async fn run(project: &Project) -> Result<Exit> {
    // A bad config, like any load error, is for the client to hear after the handshake.
    let config = match project.config() {
        Ok(config) => Ok(config),
        Err(error) => Err(error.downcast::<LoadError>()?),
    };
    let max_message =
        Limits { output: config.as_ref().map_or(0, Config::largest_output), ..Limits::default() }
            .longest_message();
    let builder = config.map(|config| project.builder(config));
    let loaded = Arc::new(SetOnce::new());
    let keep = loaded.clone();
    let load = async move { builder?.resolve().await.inspect(|host| _ = keep.set(host.clone())) };

    if io::stdin().is_terminal() {
        terminal::note(
            "serving",
            "MCP on standard input and output. An MCP client should start this; Ctrl-D stops it",
        );
    }
    allow_more_open_files();
    let ours =
        tracing_subscriber::filter::Targets::new().with_target("toolcrib", tracing::Level::ERROR);
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .finish()
        .with(ours)
        .init();
    let served = tokio::select! {
        biased;
        () = async { keep_fresh(loaded.wait().await).await } => Ok(()),
        () = told_to_stop() => Ok(()),
        served = crate::serve::stdio(load, max_message) => served,
    };
    if let Some(host) = loaded.get() {
        host.close().await.unwrap_or_else(terminal::error);
    }
    match served {
        Ok(()) => Ok(Exit::Done),
        Err(ServeError::Load(error)) => {
            terminal::problems(&error.problems);
            Ok(Exit::Refused)
        }
        Err(error) => Err(error.into()),
    }
}

/// Reloads when files change, and shows each warning when it first appears. It never returns.
async fn keep_fresh(host: &Host) {
    let show_warnings = async {
        let (mut snapshots, mut shown) = (host.snapshots(), HashSet::new());
        loop {
            let snapshot = snapshots.borrow_and_update().clone();
            let new: Vec<_> = snapshot
                .warnings
                .iter()
                .filter(|warning| !shown.contains(&warning.to_string()))
                .cloned()
                .collect();
            terminal::problems(&new);
            shown = snapshot.warnings.iter().map(ToString::to_string).collect();
            drop(snapshot);
            _ = snapshots.changed().await;
        }
    };
    let reload = host.watch(|reloaded| match reloaded {
        Ok(()) => terminal::note(
            "reloaded",
            terminal::count(host.snapshot().index.entries().len(), "tool"),
        ),
        Err(error) => terminal::error(format_args!(
            "nothing was reloaded, and the plugins are served as they were:\n{error}"
        )),
    });
    tokio::join!(show_warnings, reload);
}

/// Clients end a server with a signal, which would otherwise lose the audit log's last lines.
async fn told_to_stop() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        tokio::select! {
            _ = terminate.recv() => return,
            _ = tokio::signal::ctrl_c() => return,
        }
    }
    _ = tokio::signal::ctrl_c().await;
}

/// Guests may hold more files between them than the usual soft limit of 1,024 allows.
fn allow_more_open_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const WANTED: u64 = 10_240;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < WANTED) {
            _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: Some(maximum.map_or(WANTED, |most| most.min(WANTED))), maximum },
            );
        }
    }
}

//! `toolcrib serve`

use std::{
    io::{self, IsTerminal},
    sync::{Arc, OnceLock},
};

use anyhow::Result;

use super::{Exit, Project, project, terminal};
use crate::{Config, Host, LoadError, serve::ServeError};

/// JSON may spell one byte of an argument in six.
const ESCAPED_BYTE: u64 = 6;
const ENVELOPE_BYTES: u64 = 1 << 20;

pub async fn run(project: &Project) -> Result<Exit> {
    // A bad config, like any load error, is for the client to hear after the handshake.
    let config = match project.config() {
        Ok(config) => Ok(config),
        Err(error) => Err(error.downcast::<LoadError>()?),
    };
    let largest = config.as_ref().map_or(0, Config::largest_output);
    let max_message = largest.saturating_mul(ESCAPED_BYTE).saturating_add(ENVELOPE_BYTES);
    let builder = config.map(|config| project.builder(config));
    let loaded = Arc::new(OnceLock::new());
    let keep = loaded.clone();
    let load = async move {
        let host = async { project::load(builder?).await };
        host.await
            .inspect(|host| _ = keep.set(host.clone()))
            .inspect_err(|error| terminal::problems(&error.problems))
    };

    if io::stdin().is_terminal() {
        terminal::note(
            "serving",
            "MCP on standard input and output. An MCP client should start this; Ctrl-D stops it",
        );
    }
    allow_more_open_files();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::ERROR)
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .init();
    let served = tokio::select! {
        served = crate::serve::stdio(load, usize::try_from(max_message).unwrap_or(usize::MAX)) => served,
        () = told_to_stop() => Ok(()),
    };
    if let Some(Err(error)) = loaded.get().map(Host::flush) {
        terminal::error(error);
    }
    match served {
        Ok(()) => Ok(Exit::Done),
        Err(ServeError::Load(_)) => Ok(Exit::Refused),
        Err(error) => Err(error.into()),
    }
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

//! `toolcrib serve`

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{Exit, ProjectOptions, terminal};
use crate::{
    load::LoadError,
    serve::{
        ServeError, Server,
        http::{Auth, Http},
    },
};

#[derive(Args)]
pub struct Serve {
    /// Serve on HTTP: at a port of 127.0.0.1, or at an address such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    http: Option<SocketAddr>,
    /// Ask for no token. Only on loopback
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// How to write the log. TOOLCRIB_LOG=debug adds each call and refusal
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub async fn run(self, project: &ProjectOptions) -> Result<Exit> {
        start_logging(self.log_format)?;
        allow_more_open_files();
        let builder = project.config().map(|config| project.builder(config));
        let served = match self.http {
            Some(address) => {
                let http = Http::bind(
                    builder?,
                    address,
                    if self.no_auth { Auth::Off } else { Auth::Required },
                )?;
                tracing::info!(url = %format_args!("http://{}/mcp", http.address()?), "listening");
                if let Some(file) = http.first_token() {
                    tracing::info!(?file, "the token of the user `owner` is in this file");
                }
                serve_until_stopped(&http.server().clone(), http.run()).await
            }
            None => {
                if io::stdin().is_terminal() {
                    terminal::note(
                        "serving",
                        "MCP on standard input and output. An MCP client should start this; Ctrl-D stops it",
                    );
                }
                // Like any load error, a bad config is reported to the client after the handshake.
                let server = match builder {
                    Ok(builder) => Server::start(builder),
                    Err(error) => Server::failed(error.downcast::<LoadError>()?),
                };
                serve_until_stopped(&server, server.stdio()).await
            }
        };
        match (served, self.log_format) {
            (Err(error), LogFormat::Json) => {
                tracing::error!(error = %error, "stopped");
                Ok(Exit::Refused)
            }
            (served, _) => Ok(served.map(|()| Exit::Done)?),
        }
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim_start_matches(':').parse().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let address =
        port.ok().or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    address.ok_or("write a port such as 8080, or an address such as 0.0.0.0:8080".to_owned())
}

fn start_logging(format: LogFormat) -> Result<()> {
    let level = std::env::var("TOOLCRIB_LOG").ok().filter(|level| !level.is_empty());
    let level = level.map_or(Ok(Level::INFO), |level| level.parse());
    let level = level.context("TOOLCRIB_LOG has to be error, warn, info or debug")?;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("toolcrib", level))
        .init();
    Ok(())
}

/// Serves, and reloads on changes. The first signal drains the server; a second stops it at once.
async fn serve_until_stopped(
    server: &Server,
    serve: impl Future<Output = Result<(), ServeError>>,
) -> Result<(), ServeError> {
    let signals = async {
        shutdown_signal().await;
        tracing::info!("stopping, once the calls under way have ended");
        server.stop();
        shutdown_signal().await;
    };
    let served = tokio::select! {
        biased;
        () = signals => Ok(()),
        () = reload_on_change(server) => Ok(()),
        served = serve => served,
    };
    if let Some(host) = server.host_now()
        && let Err(error) = host.close().await
    {
        tracing::error!(error = ?error.to_string(), "the audit log is not complete");
    }
    served
}

/// Reloads when files change, and logs each warning when it first appears. It never returns.
async fn reload_on_change(server: &Server) {
    let Ok(host) = server.host().await else { return std::future::pending().await };
    let log_warnings = async {
        let (mut snapshots, mut logged) = (host.snapshots(), HashSet::new());
        loop {
            let warnings: Vec<_> =
                snapshots.borrow_and_update().warnings.iter().map(ToString::to_string).collect();
            for warning in warnings.iter().filter(|warning| !logged.contains(*warning)) {
                tracing::warn!("{}", terminal::one_line(warning));
            }
            logged = warnings.into_iter().collect();
            _ = snapshots.changed().await;
        }
    };
    let reload = host.watch(|reloaded| match reloaded {
        Ok(()) => tracing::info!(tools = host.snapshot().index.entries().len(), "reloaded"),
        Err(error) => tracing::error!(
            "nothing was reloaded, except changes that take rights away: {}",
            terminal::one_line(error)
        ),
    });
    tokio::join!(log_warnings, reload);
}

async fn shutdown_signal() {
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

/// Connections and guests may hold more files than the usual soft limit of 1,024 allows.
fn allow_more_open_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const WANTED: u64 = 65_536;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < WANTED) {
            _ = setrlimit(
                Resource::Nofile,
                Rlimit { current: Some(maximum.map_or(WANTED, |most| most.min(WANTED))), maximum },
            );
        }
    }
}

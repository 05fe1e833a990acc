//! Is the client of MCP servers: keeps each one connected, and offers its tools like any others.

#[cfg_attr(not(feature = "upstream"), path = "absent.rs")]
mod connection;
#[cfg(feature = "upstream")]
mod convert;
#[cfg(feature = "upstream")]
mod listener;
#[cfg(feature = "upstream")]
mod process;
mod provider;
mod supervisor;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fmt,
    path::PathBuf,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
pub use supervisor::Server;
use tokio::sync::watch;
use url::Url;

use crate::{grant::Reach, web::Clients};

/// How to reach a server, with every variable filled in and every grant checked.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    /// Two plugins never share a server, even where they declare the same one.
    pub plugin: String,
    pub name: String,
    pub way: Way,
    /// The values of its variables, which no message may show.
    pub hidden: Vec<String>,
    /// What has to hold each time before it is started.
    pub check: Option<StartCheck>,
    /// The longest message to accept from it.
    pub max_message: usize,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Way {
    Process {
        program: PathBuf,
        arguments: Vec<String>,
        /// All of its environment.
        env: BTreeMap<String, OsString>,
        folder: PathBuf,
        /// A folder to make for it first.
        data: Option<PathBuf>,
    },
    Http {
        url: Url,
        headers: http::HeaderMap,
        reach: Reach,
    },
}

/// Decides whether a server's code may still be run. It may block. Two are equal if they accept the same code.
#[derive(Clone)]
pub struct StartCheck {
    accepts: blake3::Hash,
    run: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
}

impl StartCheck {
    pub fn new(
        accepts: blake3::Hash,
        run: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { accepts, run: Arc::new(run) }
    }
}

impl PartialEq for StartCheck {
    fn eq(&self, other: &Self) -> bool {
        self.accepts == other.accepts
    }
}

impl Eq for StartCheck {}

impl Target {
    async fn may_start(&self) -> Result<(), String> {
        let (Way::Process { .. }, Some(StartCheck { run, .. })) = (&self.way, self.check.clone())
        else {
            return Ok(());
        };
        tokio::task::spawn_blocking(move || run()).await.map_err(|error| error.to_string())?
    }

    /// `text`, without the values of the server's variables.
    fn redact(&self, text: impl fmt::Display) -> String {
        const SHORTEST_SECRET: usize = 6;
        self.hidden
            .iter()
            .filter(|value| value.len() >= SHORTEST_SECRET)
            .fold(text.to_string(), |text, value| text.replace(value, "***"))
    }
}

/// The servers of one host.
#[derive(Default)]
pub struct Upstreams {
    servers: Mutex<Vec<Weak<Server>>>,
    clients: Arc<Clients>,
    /// Ticks when any server comes up, goes down or changes its tools.
    pub news: watch::Sender<()>,
}

impl Upstreams {
    /// The server for `target`: the one that is running, if there is one. A new one is not started yet.
    pub fn server(&self, target: Target) -> Arc<Server> {
        let mut servers = self.servers.lock();
        servers.retain(|server| server.strong_count() > 0);
        servers
            .iter()
            .filter_map(Weak::upgrade)
            .find(|server| *server.target == target)
            .unwrap_or_else(|| {
                let server = Arc::new(Server::new(target, self.clients.clone(), self.news.clone()));
                servers.push(Arc::downgrade(&server));
                server
            })
    }
}

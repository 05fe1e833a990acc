//! What every transport shares: a host that may still be loading, and the way to stop.

use std::{io, sync::Arc, time::Duration};

use tokio::sync::{SetOnce, watch};

use crate::{
    Host, LoadError,
    registry::{Builder, Snapshot},
    tool::CancellationToken,
};

/// How long the calls under way have to end, once the server is told to stop.
pub(super) const DRAIN: Duration = Duration::from_secs(30);

/// Why the server stopped, other than by being told to or by its client leaving.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The plugins did not load.
    #[error(transparent)]
    Load(#[from] Arc<LoadError>),
    /// The client did not start as MCP requires.
    #[error("the MCP handshake failed: {0}. `serve` is meant to be started by an MCP client")]
    Handshake(String),
    /// Standard input and output, or the listener, cannot be used.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Anyone on the network could call the tools.
    #[error(
        "a server without tokens may listen only on loopback, and {0} is not. Use 127.0.0.1, or keep the tokens"
    )]
    OpenToAll(std::net::SocketAddr),
    /// The users' tokens cannot be read or made.
    #[cfg(feature = "http")]
    #[error(transparent)]
    Tokens(#[from] super::http::TokenError),
}

/// An MCP server. It answers handshakes while its plugins load, and requests for them wait.
/// Clones share everything.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    builder: Option<Builder>,
    loaded: SetOnce<Result<Host, Arc<LoadError>>>,
    connected: SetOnce<Result<(), Arc<LoadError>>>,
    stopping: CancellationToken,
}

impl Server {
    /// Starts to load the plugins and to connect to their servers.
    pub fn start(builder: Builder) -> Self {
        let server = Self::new(Some(builder.clone()));
        let shared = server.0.clone();
        tokio::spawn(async move {
            let host = builder.resolve().await.map_err(Arc::new);
            _ = shared.loaded.set(host.clone());
            _ = shared.connected.set(async { host?.connect().await.map_err(Arc::new) }.await);
        });
        server
    }

    /// A server with nothing to offer but the reason why, which its first client is told.
    pub fn failed(error: LoadError) -> Self {
        let (server, error) = (Self::new(None), Arc::new(error));
        _ = server.0.loaded.set(Err(error.clone()));
        _ = server.0.connected.set(Err(error));
        server
    }

    fn new(builder: Option<Builder>) -> Self {
        let (loaded, connected) = (SetOnce::new(), SetOnce::new());
        Self(Arc::new(Shared { builder, loaded, connected, stopping: CancellationToken::new() }))
    }

    /// The host, once its plugins are loaded.
    pub async fn host(&self) -> Result<&Host, &Arc<LoadError>> {
        self.0.loaded.wait().await.as_ref()
    }

    /// The host, if its plugins are loaded by now.
    pub fn host_now(&self) -> Option<&Host> {
        self.0.loaded.get()?.as_ref().ok()
    }

    /// The host, once its MCP servers too have answered or have had their time.
    pub async fn connected_host(&self) -> Result<&Host, &Arc<LoadError>> {
        self.0.connected.wait().await.as_ref()?;
        self.host().await
    }

    /// Takes no more calls, and ends once those under way have, or after 30 s.
    pub fn stop(&self) {
        self.0.stopping.cancel();
    }

    pub(super) fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    #[cfg(feature = "http")]
    pub(super) fn is_connected(&self) -> bool {
        self.0.connected.get().is_some_and(Result::is_ok)
    }

    pub(super) fn builder(&self) -> Option<&Builder> {
        self.0.builder.as_ref()
    }

    /// The config of the plugins that are served now, or of those that are being loaded.
    pub(super) fn config(&self) -> Arc<crate::Config> {
        match self.host_now() {
            Some(host) => host.snapshot().config.clone(),
            None => {
                Arc::new(self.builder().map(|builder| builder.config.clone()).unwrap_or_default())
            }
        }
    }

    /// The error of the load, if it has failed by now.
    pub(super) fn check_load(&self) -> Result<(), Arc<LoadError>> {
        let loaded = self.0.loaded.get().and_then(|host| host.as_ref().err());
        let connected = self.0.connected.get().and_then(|done| done.as_ref().err());
        loaded.or(connected).map_or(Ok(()), |error| Err(error.clone()))
    }

    /// What tells of each snapshot after the first whole one.
    pub(super) async fn changes(&self) -> Changes {
        let snapshots = self.stopping().run_until_cancelled(self.connected_host()).await;
        let snapshots = snapshots.and_then(Result::ok).map(Host::snapshots);
        Changes { snapshots, stopping: self.stopping().clone() }
    }
}

pub(super) struct Changes {
    snapshots: Option<watch::Receiver<Arc<Snapshot>>>,
    stopping: CancellationToken,
}

impl Changes {
    /// Waits for the next snapshot. `None` when the server stops.
    pub async fn next(&mut self) -> Option<()> {
        self.stopping.run_until_cancelled(self.snapshots.as_mut()?.changed()).await?.ok()
    }
}

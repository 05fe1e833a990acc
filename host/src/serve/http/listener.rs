//! The standalone HTTP server: listener, token authentication, health checks and metrics.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use tokio::net::{TcpListener, TcpSocket};

use super::{
    Auth, Routes, Tokens, connections,
    error::HttpError,
    guard::Authenticator,
    metrics::{Metrics, MetricsPage},
};
use crate::{
    host::Builder,
    load::trust,
    serve::{ServeError, Server},
};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 4096;

/// A server that is listening, and answers once it is [run](Self::run).
pub struct Http {
    listener: TcpListener,
    routes: Routes,
    auth: Auth,
    metrics: Arc<Metrics>,
    first_token: Option<PathBuf>,
}

impl Http {
    /// Listens at `address` and starts loading the plugins. Creates the tokens file if
    /// authentication needs one.
    pub fn bind(builder: Builder, address: SocketAddr, auth: Auth) -> Result<Self, ServeError> {
        if auth == Auth::Off && !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::OpenToAll(address));
        }
        // The config controls access, so it must be trusted before any request is accepted.
        trust::require(&builder.request).map_err(Arc::new)?;
        let listener = listen(address).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot listen at {address}: {error}. Choose another address"),
            )
        })?;
        let first_token = match auth {
            Auth::Required => {
                Tokens::of(&builder)?.ensure_first_token(&builder.request.project.dirs()?.data)?
            }
            Auth::Off => None,
        };
        let metrics = Arc::<Metrics>::default();
        // Checked before the load starts, so that a bad `database` starts no plugin's server.
        #[cfg(feature = "http")]
        builder.request.project.database()?;
        let routes = Routes::of_trusted(Server::start(builder.recorder(metrics.clone())))?;
        Ok(Self { listener, routes, auth, metrics, first_token })
    }

    /// Stores threads in `store` instead of the configured database.
    #[cfg(feature = "http")]
    #[must_use]
    pub fn with_store(self, store: Arc<dyn crate::store::Store>) -> Self {
        Self { routes: self.routes.with_store(store), ..self }
    }

    /// The address that the server listens on.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// The file with the token generated at first start, if that token is still valid.
    pub fn first_token(&self) -> Option<&PathBuf> {
        self.first_token.as_ref()
    }

    /// The underlying server, for reaching its host or stopping it.
    pub fn server(&self) -> &Server {
        &self.routes.server
    }

    /// Serves until it is [stopped](Server::stop), or the first load fails.
    pub async fn run(self) -> Result<(), ServeError> {
        let Self { listener, routes, auth, metrics, .. } = self;
        let server = routes.server.clone();
        let page = MetricsPage {
            server: server.clone(),
            metrics,
            users: routes.users.clone(),
            #[cfg(feature = "http")]
            runs: routes.api.runs.clone(),
        };
        let public = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
        #[cfg(feature = "http")]
        let (public, _database_check) =
            (public.merge(crate::serve::api::openapi()), routes.api.check_database());
        let not_found = async || {
            HttpError::new(
                StatusCode::NOT_FOUND,
                "nothing is here. MCP is at /mcp, and /openapi.json lists the rest",
            )
        };
        let routes =
            routes.guarded(Authenticator::ByToolcrib(auth, Default::default()), page.routes());
        let routes = routes.merge(public.with_state(server.clone())).fallback(not_found);
        let stop_if_load_fails = async {
            if server.connected_host().await.is_err() {
                server.stop();
            }
            std::future::pending().await
        };
        tokio::select! {
            () = connections::serve(listener, routes, &server) => {}
            () = stop_if_load_fails => {}
        }
        Ok(server.check_load()?)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn ready(State(server): State<Server>) -> Result<&'static str, HttpError> {
    let why_not = match (server.stopping().is_cancelled(), server.is_connected()) {
        (true, _) => "the server is stopping",
        (_, false) => "the plugins are loading",
        _ => return Ok("ok\n"),
    };
    Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, why_not))
}

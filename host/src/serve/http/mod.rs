//! The server on HTTP: MCP at `/mcp`, the agents' routes, and what an operator needs around it.

mod agents;
mod connections;
mod guard;
mod mcp;
mod metrics;
mod refusal;
mod tokens;
mod users;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    middleware,
    routing::{get, post},
};
use refusal::Refusal;
pub use tokens::{TokenError, Tokens};
use tokio::net::{TcpListener, TcpSocket};

use super::{ServeError, Server};
use crate::{agent::threads::Store, registry::Builder};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 4096;

/// Whether requests have to say who they are from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Auth {
    /// By a bearer token, or through a trusted proxy.
    Required,
    /// No. Every request is from the user `anonymous`, and the address has to be loopback.
    Off,
}

/// A server that is listening, and answers once it is [run](Self::run).
pub struct Http {
    listener: TcpListener,
    app: App,
    first_token: Option<PathBuf>,
}

struct App {
    server: Server,
    auth: Auth,
    tokens: tokens::Cache,
    users: users::Users,
    threads: agents::Threads,
    metrics: Arc<metrics::Metrics>,
}

impl Http {
    /// Listens at `address`, and starts to load the plugins. If there is no file of tokens, it makes one.
    pub fn bind(builder: Builder, address: SocketAddr, auth: Auth) -> Result<Self, ServeError> {
        if auth == Auth::Off && !address.ip().to_canonical().is_loopback() {
            return Err(ServeError::OpenToAll(address));
        }
        // The config says who is let in, so it has to be trusted before anyone is.
        builder.require_trust().map_err(Arc::new)?;
        let listener = listen(address).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot listen at {address}: {error}. Choose another address"),
            )
        })?;
        let first_token = match auth {
            Auth::Required => Tokens::of(&builder)?.ensure_first(&builder.dirs()?.data)?,
            Auth::Off => None,
        };
        let threads = agents::Threads::new(&builder)?;
        let metrics = Arc::<metrics::Metrics>::default();
        let server = Server::start(builder.recorder(metrics.clone()));
        let app = App {
            server,
            auth,
            tokens: Default::default(),
            users: Default::default(),
            threads,
            metrics,
        };
        Ok(Self { listener, app, first_token })
    }

    /// Keeps threads in `store`, whatever the config says.
    #[must_use]
    pub fn with_store(mut self, store: Arc<dyn Store>) -> Self {
        self.app.threads.keep_in(store);
        self
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// The file that holds the token which was made at the first start, if it is still there.
    pub fn first_token(&self) -> Option<&PathBuf> {
        self.first_token.as_ref()
    }

    /// Its plugins, and the way to stop it.
    pub fn server(&self) -> &Server {
        &self.app.server
    }

    /// Serves until it is [stopped](Server::stop), or the first load fails.
    pub async fn run(self) -> Result<(), ServeError> {
        let (listener, app) = (self.listener, Arc::new(self.app));
        let routes = Router::new()
            .route("/mcp", post(mcp::post).get(mcp::changes))
            .route("/metrics", get(metrics::scrape))
            .merge(agents::routes())
            .route_layer(middleware::from_fn_with_state(app.clone(), guard::admit))
            .route(
                "/openapi.json",
                get(([(header::CONTENT_TYPE, "application/json")], agents::OPENAPI)),
            )
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .fallback(async || {
                Refusal::new(
                    StatusCode::NOT_FOUND,
                    "nothing is here. MCP is at /mcp, and /openapi.json lists the rest",
                )
            })
            .with_state(app.clone());
        let stop_if_unloaded = async {
            if app.server.connected_host().await.is_err() {
                app.server.stop();
            }
            std::future::pending().await
        };
        tokio::select! {
            () = connections::serve(listener, routes, &app.server) => {}
            () = stop_if_unloaded => {}
            () = app.threads.check(&app.server) => {}
        }
        Ok(app.server.check_load()?)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn ready(State(app): State<Arc<App>>) -> Result<&'static str, Refusal> {
    let why_not = match (app.server.stopping().is_cancelled(), app.server.is_connected()) {
        (true, _) => "the server is stopping",
        (_, false) => "the plugins are loading",
        _ => return Ok("ok\n"),
    };
    Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why_not))
}

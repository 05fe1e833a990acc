//! MCP on standard input and output.

use std::sync::Arc;

use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};
use tokio::sync::SetOnce;

use super::handler::Handler;
use crate::{Host, LoadError, tool::CancellationToken};

/// Why the server stopped, other than by its client leaving.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The plugins did not load.
    #[error(transparent)]
    Load(Arc<LoadError>),
    /// The client did not start as MCP requires.
    #[error("the MCP handshake failed: {0}. `serve` is meant to be started by an MCP client")]
    Handshake(String),
}

/// Serves one client until it closes standard input.
///
/// The handshake is answered while `load` runs, and requests for tools wait for it. If it fails,
/// the first such request gets the errors, and the server stops. A message may be `max_message`
/// bytes long.
pub async fn stdio(
    load: impl Future<Output = Result<Host, LoadError>> + Send + 'static,
    max_message: usize,
) -> Result<(), ServeError> {
    let loaded = Arc::new(SetOnce::new());
    let stop = CancellationToken::new();
    let handler = Handler { loaded: loaded.clone(), stop: stop.clone() };
    let loading = tokio::spawn({
        let loaded = loaded.clone();
        async move { _ = loaded.set(load.await.map_err(Arc::new)) }
    });

    let (input, output) = stdio_pipes();
    let transport = AsyncRwTransport::new(input, output).with_max_line_length(max_message);
    match handler.serve_with_ct(transport, stop).await {
        Ok(service) => _ = service.waiting().await,
        // With no client to tell, the exit status is the only news of the load.
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            _ = loaded.wait().await
        }
        Err(error) => return Err(ServeError::Handshake(error.to_string())),
    }
    loading.abort();
    match loaded.get() {
        Some(Err(error)) => Err(ServeError::Load(error.clone())),
        _ => Ok(()),
    }
}

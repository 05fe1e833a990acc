//! MCP on standard input and output.

use std::sync::Arc;

use rmcp::{
    ServiceExt,
    service::ServerInitializeError,
    transport::{async_rw::AsyncRwTransport, io::stdio_pipes},
};

use super::handler::Handler;
use crate::{Host, LoadError};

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
/// The handshake is answered while `load` runs and the host connects, and requests for tools wait. If it fails,
/// the first such request gets the errors, and the server stops. A message may be `max_message`
/// bytes long.
pub async fn stdio(
    load: impl Future<Output = Result<Host, LoadError>> + Send + 'static,
    max_message: usize,
) -> Result<(), ServeError> {
    let handler = Handler::default();
    let Handler { loaded, connected, stop } = handler.clone();
    let loading = tokio::spawn({
        let (loaded, connected) = (loaded.clone(), connected.clone());
        async move {
            let host = load.await.map_err(Arc::new);
            _ = loaded.set(host.clone());
            _ = connected.set(async { host?.connect().await.map_err(Arc::new) }.await);
        }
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
    let error = loaded
        .get()
        .and_then(|host| host.as_ref().err())
        .or(connected.get().and_then(|done| done.as_ref().err()));
    error.map_or(Ok(()), |error| Err(ServeError::Load(error.clone())))
}

//! MCP on standard input and output.

use rmcp::{ServiceExt, service::ServerInitializeError, transport::io::stdio_pipes};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    ServeError, Server,
    calls::Calls,
    handler::{Handler, Session},
    lines::Lines,
    outbox::Outbox,
    server::DRAIN,
};
use crate::tool::{Caller, CancellationToken};

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

impl Server {
    /// Serves one client, until it closes standard input or the server is [stopped](Self::stop).
    /// If the load fails, the first request for a plugin gets the errors, and the server stops.
    pub async fn stdio(&self) -> Result<(), ServeError> {
        let handler = Handler::new(self.clone(), Caller::default(), Session::default().into());
        let (under_way, done) = (handler.calls.clone(), CancellationToken::new());
        let (input, output) = streams();
        let outbox = Outbox::new(output);
        let calls = Calls::new(handler.clone(), outbox.clone());
        let transport = Lines::new(input, outbox, calls.clone(), self.clone());

        let serve = async {
            match handler.serve_with_ct(transport, done.clone()).await {
                Ok(service) => {
                    _ = calls.peer.set(service.peer().clone());
                    _ = service.waiting().await;
                }
                // With no client to tell, the exit status is the only news of the load.
                Err(ServerInitializeError::ConnectionClosed(_)) => {
                    self.stopping().run_until_cancelled(self.host()).await;
                }
                Err(ServerInitializeError::Cancelled) => {}
                Err(error) => return Err(ServeError::Handshake(error.to_string())),
            }
            Ok(self.check_load()?)
        };
        let drain = async {
            self.stopping().cancelled().await;
            under_way.close();
            _ = tokio::time::timeout(DRAIN, under_way.wait()).await;
            // rmcp still writes the replies that it has.
            done.cancel();
            std::future::pending().await
        };
        tokio::select! {
            served = serve => served,
            never = drain => never,
        }
    }
}

/// Where it can, this does without the thread that Tokio's own standard streams go through.
fn streams() -> (Input, Output) {
    #[cfg(unix)]
    if let Some((input, output)) = socket(std::io::stdin()).zip(socket(std::io::stdout())) {
        let register = |socket: std::os::unix::net::UnixStream| {
            socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket))
        };
        if let (Ok(input), Ok(output)) = (register(input), register(output)) {
            return (Box::new(input), Box::new(output));
        }
    }
    let (input, output) = stdio_pipes();
    (Box::new(input), Box::new(output))
}

/// Node.js gives its children sockets where others give pipes.
#[cfg(unix)]
fn socket(stream: impl std::os::fd::AsFd) -> Option<std::os::unix::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned().ok()?);
    socket.local_addr().is_ok().then_some(socket)
}

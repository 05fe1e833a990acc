//! Accepts connections up to a limit, and drains them when the server stops.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    time::Duration,
};

use axum::Router;
use futures_util::{FutureExt, TryFutureExt};
use hyper::{
    Request,
    body::{Body, Incoming},
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use crate::{
    serve::{Server, server::DRAIN_TIMEOUT},
    tool::CancellationToken,
};

/// How long to wait for complete request headers. Longer than the usual 60 s proxy keep-alive.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a write may block on a client that is not reading.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// The size limit for request headers, and for the read buffer.
const BUFFER: usize = 64 << 10;
/// How long a connection stays open after a stop, in case a request is already in transit.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);
const BUSY_RESPONSE: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// How many rejected connections are kept open so that their clients can read the 503.
const MAX_LINGERING: usize = 256;
const LINGER: Duration = Duration::from_secs(1);

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub async fn serve(listener: TcpListener, routes: Router, server: &Server) {
    let (open, refused, stopping) = (TaskTracker::new(), TaskTracker::new(), server.stopping());
    while let Some(accepted) = accept_next(&listener, stopping).await {
        match accepted {
            Ok((stream, peer))
                if open.len() < server.config().http.max_connections.get() as usize =>
            {
                open.spawn(handle_connection(
                    stream,
                    Peer(peer.ip().to_canonical()),
                    routes.clone(),
                    stopping.clone(),
                ));
            }
            Ok((stream, _)) if refused.len() < MAX_LINGERING => {
                refused.spawn(close_with(BUSY_RESPONSE, stream));
            }
            Ok((stream, _)) => _ = stream.try_write(BUSY_RESPONSE),
            Err(error) => {
                // For example, out of file descriptors, which may be temporary.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    open.close();
    if tokio::time::timeout(DRAIN_TIMEOUT, open.wait()).await.is_err() {
        tracing::warn!(connections = open.len(), "stopping with requests still under way");
    }
}

/// Accepts a connection. After a stop it still drains the backlog, whose clients have already
/// connected.
async fn accept_next(
    listener: &TcpListener,
    stopping: &CancellationToken,
) -> Option<io::Result<(TcpStream, SocketAddr)>> {
    let from_backlog =
        || tokio::task::unconstrained(listener.accept()).now_or_never().filter(Result::is_ok);
    stopping.run_until_cancelled(listener.accept()).await.or_else(from_backlog)
}

async fn handle_connection(
    mut socket: TcpStream,
    peer: Peer,
    routes: Router,
    stopping: CancellationToken,
) {
    _ = socket.set_nodelay(true);
    serve_requests(&mut socket, peer, routes, &stopping).await;
    // The client may still be sending the body of a rejected request.
    stopping.run_until_cancelled(close_with(&[], socket)).await;
}

async fn serve_requests(
    stream: &mut TcpStream,
    peer: Peer,
    routes: Router,
    stopping: &CancellationToken,
) {
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(WRITE_TIMEOUT));
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        let has_body = !request.body().is_end_stream();
        routes.call(request).map_ok(move |mut response| {
            // A rejected request's body may be unread, which ends the connection. Tell the client.
            if stopping.is_cancelled() || (has_body && response.status().is_client_error()) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    // Disconnects and protocol errors affect only that client, so they are ignored.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none()
        && tokio::time::timeout(SHUTDOWN_GRACE, connection.as_mut()).await.is_err()
    {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// Sends `response` and discards further input. Closing with unread bytes would reset the
/// connection, and the client could lose the response.
async fn close_with(response: &[u8], mut stream: TcpStream) {
    let linger = async {
        stream.write_all(response).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, linger).await;
}

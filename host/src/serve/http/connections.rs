//! Accepts connections, bounds them, and drains them when the server stops.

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
    serve::{Server, server::DRAIN},
    tool::CancellationToken,
};

/// How long a connection may go without a whole request head. Proxies keep theirs for a minute.
const IDLE: Duration = Duration::from_secs(75);
/// How long a client may read nothing of a response.
const STALLED: Duration = Duration::from_secs(30);
/// The most that a request's head may take, and that is read ahead of its body.
const BUFFER: usize = 64 << 10;
/// How long a connection stays open once the server stops, for a request that is already on its way.
const LAST_CALL: Duration = Duration::from_millis(500);
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// How many refused connections are given time to read why.
const MAX_LINGERING: usize = 256;
const LINGER: Duration = Duration::from_secs(1);

/// The address that a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

pub async fn serve(listener: TcpListener, routes: Router, server: &Server) {
    let (open, refused, stopping) = (TaskTracker::new(), TaskTracker::new(), server.stopping());
    while let Some(accepted) = next(&listener, stopping).await {
        match accepted {
            Ok((stream, peer))
                if open.len() < server.config().http.max_connections.get() as usize =>
            {
                open.spawn(converse(
                    stream,
                    Peer(peer.ip().to_canonical()),
                    routes.clone(),
                    stopping.clone(),
                ));
            }
            Ok((stream, _)) if refused.len() < MAX_LINGERING => {
                refused.spawn(close_with(FULL, stream));
            }
            Ok((stream, _)) => _ = stream.try_write(FULL),
            Err(error) => {
                // Such as when no more files can be opened, which may pass.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    open.close();
    if tokio::time::timeout(DRAIN, open.wait()).await.is_err() {
        tracing::warn!(connections = open.len(), "stopping with requests still under way");
    }
}

/// The next connection. Those that wait when the server stops are still taken, as their clients count on it.
async fn next(
    listener: &TcpListener,
    stopping: &CancellationToken,
) -> Option<io::Result<(TcpStream, SocketAddr)>> {
    let waiting =
        || tokio::task::unconstrained(listener.accept()).now_or_never().filter(Result::is_ok);
    stopping.run_until_cancelled(listener.accept()).await.or_else(waiting)
}

async fn converse(mut socket: TcpStream, peer: Peer, routes: Router, stopping: CancellationToken) {
    _ = socket.set_nodelay(true);
    answer(&mut socket, peer, routes, &stopping).await;
    // A body that was refused may still be on its way.
    stopping.run_until_cancelled(close_with(&[], socket)).await;
}

async fn answer(stream: &mut TcpStream, peer: Peer, routes: Router, stopping: &CancellationToken) {
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(STALLED));
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        let has_body = !request.body().is_end_stream();
        routes.call(request).map_ok(move |mut response| {
            // The body of a refused request may be unread, which ends the connection. Its client has to know.
            if stopping.is_cancelled() || (has_body && response.status().is_client_error()) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    // A client that breaks off or breaks the protocol is nobody's concern but its own.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none()
        && tokio::time::timeout(LAST_CALL, connection.as_mut()).await.is_err()
    {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// Reads what is still sent, since closing on unread bytes would reset the connection and lose the answer.
async fn close_with(last_words: &[u8], mut stream: TcpStream) {
    let linger = async {
        stream.write_all(last_words).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, linger).await;
}

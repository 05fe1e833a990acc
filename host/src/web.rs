//! Pooled HTTP clients that check the IP address they actually connect to.

use std::{collections::HashMap, error::Error, net::ToSocketAddrs};

use parking_lot::Mutex;
use reqwest::{
    Client, Response,
    dns::{Addrs, Name, Resolve, Resolving},
    header::CONTENT_TYPE,
    redirect,
};
use tokio::{sync::Semaphore, task::JoinError};

use crate::grant::Reach;

const IDLE_PER_HOST: usize = 8;
/// A look-up cannot be cancelled, so it may outlive its call. Unbounded, slow ones would take all
/// of the blocking threads, which files and loads need too.
static LOOKUPS: Semaphore = Semaphore::const_new(128);
#[cfg(feature = "agent")]
const MODEL_CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// Keeps a separate client for each [`Reach`], so that a pooled connection is never reused under a
/// grant that would not allow its address.
#[derive(Debug, Default)]
pub struct Clients(Mutex<HashMap<(ClientKind, bool), Client>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum ClientKind {
    Granted(Reach),
    /// Requests to the user's model provider, which may need the system's proxy.
    #[cfg(feature = "agent")]
    Model {
        is_direct: bool,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("the name resolves to no address that is allowed")]
pub struct AddressRefused;

impl Clients {
    pub fn get(&self, reach: Reach, is_secure: bool) -> reqwest::Result<Client> {
        self.client(ClientKind::Granted(reach), is_secure)
    }

    /// The client for a model's URL. It bypasses the proxy for loopback, and for plain HTTP with a
    /// credential, which the proxy could read.
    #[cfg(feature = "agent")]
    pub fn for_model(&self, url: &url::Url, has_key: bool) -> reqwest::Result<Client> {
        let is_direct =
            is_loopback(url) || (is_exposed(url) && (has_key || may_hold_credential(url)));
        self.client(ClientKind::Model { is_direct }, url.scheme() == "https")
    }

    fn client(&self, purpose: ClientKind, is_secure: bool) -> reqwest::Result<Client> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&(purpose, is_secure)) {
            return Ok(client.clone());
        }
        // Plain HTTP skips the system's root certificates, which are slow to load and may be
        // missing.
        let builder =
            if is_secure { Client::builder() } else { Client::builder().tls_certs_only([]) };
        let builder = match purpose {
            // A proxy would resolve names itself, bypassing the address check.
            ClientKind::Granted(reach) => builder
                .dns_resolver(CheckedResolver(reach))
                .no_proxy()
                .pool_max_idle_per_host(IDLE_PER_HOST),
            #[cfg(feature = "agent")]
            ClientKind::Model { is_direct: true } => {
                builder.no_proxy().connect_timeout(MODEL_CONNECT_TIMEOUT)
            }
            #[cfg(feature = "agent")]
            ClientKind::Model { is_direct: false } => {
                builder.connect_timeout(MODEL_CONNECT_TIMEOUT)
            }
        };
        // A redirect would bypass the grants or send a key to another server. Gzip is off so that a
        // guest gets the response bytes as the server sent them.
        let builder = builder.redirect(redirect::Policy::none()).no_gzip();
        let client = builder.user_agent(concat!("toolcrib/", env!("CARGO_PKG_VERSION"))).build()?;
        clients.insert((purpose, is_secure), client.clone());
        Ok(client)
    }
}

/// A DNS resolver that returns only allowed addresses. The client connects to exactly those, which
/// prevents DNS rebinding.
struct CheckedResolver(Reach);

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0;
        Box::pin(async move {
            let look_up = move || (name.as_str(), 0).to_socket_addrs();
            let found = on_counted_thread(&LOOKUPS, look_up).await??;
            let allowed: Vec<_> = found.filter(|address| reach.allows(address.ip())).collect();
            if allowed.is_empty() {
                Err(AddressRefused.into())
            } else {
                Ok(Box::new(allowed.into_iter()) as Addrs)
            }
        })
    }
}

/// Runs `work` on a blocking thread, which keeps a permit until it ends, even if this is dropped.
async fn on_counted_thread<T: Send + 'static>(
    permits: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, JoinError> {
    let permit = permits.acquire().await;
    tokio::task::spawn_blocking(move || (work(), permit).0).await
}

/// The whole body of `response`, or `None` as soon as it has more than `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Whether the body of `response` has this media type.
pub fn has_type(response: &Response, media_type: &str) -> bool {
    let given = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

/// The innermost error. The outer errors repeat the URL, which may contain a token.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

/// Whether a request to `url` would leave this machine unencrypted, readable by any proxy or
/// network.
pub fn is_exposed(url: &url::Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}

/// Whether `url` has a user, a password or a query.
pub fn may_hold_credential(url: &url::Url) -> bool {
    !url.username().is_empty() || url.password().is_some() || url.query().is_some()
}

pub fn is_loopback(url: &url::Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_look_up_that_nobody_waits_for_still_counts() {
        static ONE: Semaphore = Semaphore::const_new(1);
        let (answer, slow) = std::sync::mpsc::channel::<()>();
        assert!(on_counted_thread(&ONE, move || slow.recv()).now_or_never().is_none());
        assert_eq!(ONE.available_permits(), 0);
        drop(answer);
        on_counted_thread(&ONE, || ()).await.unwrap();
    }
}

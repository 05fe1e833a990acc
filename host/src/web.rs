//! Pooled HTTP clients that check the address that they really dial.

use std::{collections::HashMap, error::Error};

use parking_lot::Mutex;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect,
};

use crate::grant::Reach;

const IDLE_PER_HOST: usize = 8;
#[cfg(feature = "agent")]
const MODEL_CONNECT: std::time::Duration = std::time::Duration::from_secs(10);

/// One client for each reach, so that a connection which one grant allowed never serves another.
#[derive(Debug, Default)]
pub struct Clients(Mutex<HashMap<(Purpose, bool), Client>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Granted(Reach),
    /// The user's own model, which may lie behind the system's proxy.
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
        self.client(Purpose::Granted(reach), is_secure)
    }

    /// A proxy could read a key in plain HTTP, so such a request goes directly.
    #[cfg(feature = "agent")]
    pub fn for_model(&self, url: &url::Url, has_key: bool) -> reqwest::Result<Client> {
        let is_direct =
            is_loopback(url) || (is_exposed(url) && (has_key || may_hold_credential(url)));
        self.client(Purpose::Model { is_direct }, url.scheme() == "https")
    }

    fn client(&self, purpose: Purpose, is_secure: bool) -> reqwest::Result<Client> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&(purpose, is_secure)) {
            return Ok(client.clone());
        }
        // Plain HTTP does without the system's roots, which are slow to read and may be missing.
        let builder =
            if is_secure { Client::builder() } else { Client::builder().tls_certs_only([]) };
        let builder = match purpose {
            // A proxy would look names up itself.
            Purpose::Granted(reach) => builder
                .dns_resolver(Checking(reach))
                .no_proxy()
                .pool_max_idle_per_host(IDLE_PER_HOST),
            #[cfg(feature = "agent")]
            Purpose::Model { is_direct: true } => builder.no_proxy().connect_timeout(MODEL_CONNECT),
            #[cfg(feature = "agent")]
            Purpose::Model { is_direct: false } => builder.connect_timeout(MODEL_CONNECT),
        };
        // A redirect would skip the grants, or take a key elsewhere. What a guest asks for arrives as it was sent.
        let builder = builder.redirect(redirect::Policy::none()).no_gzip();
        let client = builder.user_agent(concat!("toolcrib/", env!("CARGO_PKG_VERSION"))).build()?;
        clients.insert((purpose, is_secure), client.clone());
        Ok(client)
    }
}

/// The addresses that it returns are the ones dialled, so a name cannot change between check and use.
struct Checking(Reach);

impl Resolve for Checking {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.0;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed: Vec<_> = found.filter(|address| reach.allows(address.ip())).collect();
            if allowed.is_empty() {
                Err(AddressRefused.into())
            } else {
                Ok(Box::new(allowed.into_iter()) as Addrs)
            }
        })
    }
}

/// The innermost error. The outer ones repeat the URL, which may hold a token.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error)
}

/// Whether a request to `url` would leave this machine unencrypted, to be read by any proxy or network.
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

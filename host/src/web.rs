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

/// One client for each reach, so that a connection which one grant allowed never serves another.
#[derive(Default)]
pub struct Clients(Mutex<HashMap<(Reach, bool), Client>>);

#[derive(Debug, thiserror::Error)]
#[error("the name resolves to no address that is allowed")]
pub struct AddressRefused;

impl Clients {
    pub fn get(&self, reach: Reach, is_secure: bool) -> reqwest::Result<Client> {
        let mut clients = self.0.lock();
        if let Some(client) = clients.get(&(reach, is_secure)) {
            return Ok(client.clone());
        }
        // Plain HTTP does without the system's roots, which are slow to read and may be missing.
        let builder =
            if is_secure { Client::builder() } else { Client::builder().tls_certs_only([]) };
        let client = builder
            .dns_resolver(Checking(reach))
            // A proxy would look names up itself, and a redirect would skip the grants.
            .no_proxy()
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(IDLE_PER_HOST)
            .user_agent(concat!("toolcrib/", env!("CARGO_PKG_VERSION")))
            .build()?;
        clients.insert((reach, is_secure), client.clone());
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

//! The `[http]` table.

use std::{net::IpAddr, num::NonZeroU32, path::PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, de::Error};

use crate::grant::Sensitive;

/// Who may reach `serve --http`, and how much they may ask of it.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct HttpConfig {
    /// The file of users and their hashed tokens. The default is in the user's data folder.
    pub tokens: Option<PathBuf>,
    /// The proxies whose `X-Forwarded-User` header is trusted.
    #[serde(deserialize_with = "networks")]
    pub trusted_proxies: Vec<IpNet>,
    /// The host names that the server accepts, besides `localhost` and its own addresses.
    #[serde(deserialize_with = "names")]
    pub hosts: Vec<String>,
    /// How many connections may be open.
    pub max_connections: NonZeroU32,
    /// How many requests one user may have under way, waiting or not.
    pub max_requests_per_user: NonZeroU32,
    /// How many of one user's calls run at once. The default is a quarter of `limits.concurrency`.
    pub max_calls_per_user: Option<NonZeroU32>,
    /// How many runs of agents one user may have under way.
    pub max_streams_per_user: NonZeroU32,
    /// Where threads are stored: a PostgreSQL URL or an SQLite file. `${VARIABLE}` is expanded. The
    /// default is a file in the user's data folder.
    pub database: Option<Sensitive<String>>,
    /// Whether each user's requests always reach the same replica. Stateful plugins need this.
    pub sticky: bool,
}

impl Default for HttpConfig {
    fn default() -> Self {
        Self {
            tokens: None,
            trusted_proxies: Vec::new(),
            hosts: Vec::new(),
            max_connections: const { NonZeroU32::new(4096).unwrap() },
            max_requests_per_user: const { NonZeroU32::new(2048).unwrap() },
            max_calls_per_user: None,
            max_streams_per_user: const { NonZeroU32::new(5).unwrap() },
            database: None,
            sticky: false,
        }
    }
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    parse_list(
        deserializer,
        "an address such as 192.0.2.10, or a network that holds nothing but proxies",
        |text| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)),
    )
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    parse_list(
        deserializer,
        "a name with no scheme, port or `*`, such as tools.example.com",
        |text| {
            url::Host::parse(text)
                .ok()
                .map(|host| host.to_string())
                .filter(|name| !name.contains('*'))
        },
    )
}

fn parse_list<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, D::Error> {
    let texts = Vec::<String>::deserialize(deserializer)?;
    let refuse = |text| D::Error::custom(format!("`{text}` is not {expected}"));
    texts.iter().map(|text| parse(text).ok_or_else(|| refuse(text))).collect()
}

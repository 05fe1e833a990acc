//! The host patterns of `allow.net`.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::Deserialize;
use url::{Host, Url};

/// `api.example.com`, `*.example.com:8443`, `127.0.0.1:9000`, `[::1]:9000` or `*`.
///
/// Without a port, a pattern matches the scheme's default, 80 or 443. Only `*` matches every port.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    All,
    /// Every subdomain of this domain, but not the domain itself.
    Under(String),
    One(Host),
}

/// Text that is not a [`HostPattern`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a host. Write it with no scheme or path, like \"api.example.com\", \"*.example.com:8443\", \"[::1]:9000\" or \"*\""
)]
pub struct PatternError(String);

impl HostPattern {
    /// The pattern that matches only the server of `url`. `None` unless it is an HTTP(S) URL with a
    /// valid host and port.
    pub fn of(url: &Url) -> Option<Self> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"))?;
        let hosts = Hosts::One(normalize_host(host.to_owned())?);
        (url.port() != Some(0)).then_some(Self { hosts, port: url.port() })
    }

    /// Whether the pattern matches the host and the port of `url`.
    pub fn matches(&self, url: &Url) -> bool {
        let port_matches = match self.port {
            Some(port) => url.port_or_known_default() == Some(port),
            None => self.is_any() || url.port().is_none(),
        };
        port_matches && self.matches_host(url)
    }

    /// Whether the pattern matches the host of `url`, ignoring the port.
    pub(super) fn matches_host(&self, url: &Url) -> bool {
        Self::of(url).is_some_and(|server| self.hosts.contain(&server.hosts))
    }

    /// Whether the pattern matches every server that `other` does. A missing port counts as 443.
    pub fn covers(&self, other: &Self) -> bool {
        let has_every_port = |pattern: &Self| pattern.is_any() && pattern.port.is_none();
        let port_matches = has_every_port(self)
            || (!has_every_port(other) && self.port.unwrap_or(443) == other.port.unwrap_or(443));
        port_matches && self.hosts.contain(&other.hosts)
    }

    /// Whether the pattern's host is `*`.
    pub fn is_any(&self) -> bool {
        self.hosts == Hosts::All
    }

    /// Whether anyone could run a matching server: the pattern is `*` or a whole top-level domain.
    pub(super) fn is_open_to_anyone(&self) -> bool {
        self.is_any() || matches!(&self.hosts, Hosts::Under(parent) if !parent.contains('.'))
    }

    /// Whether the pattern names one host, with no wildcard.
    pub fn is_exact(&self) -> bool {
        matches!(self.hosts, Hosts::One(_))
    }

    pub(crate) fn has_port(&self) -> bool {
        self.port.is_some()
    }

    pub(super) fn address(&self) -> Option<IpAddr> {
        match self.hosts {
            Hosts::One(Host::Ipv4(address)) => Some(address.into()),
            Hosts::One(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        }
    }

    pub(super) fn is_localhost(&self) -> bool {
        matches!(&self.hosts, Hosts::One(Host::Domain(name)) if name == "localhost")
    }

    pub(crate) fn without_port(&self) -> Self {
        Self { hosts: self.hosts.clone(), port: None }
    }
}

impl Hosts {
    fn contain(&self, other: &Self) -> bool {
        match (self, other) {
            _ if self == other => true,
            (Self::All, _) => true,
            (Self::Under(parent), Self::Under(name) | Self::One(Host::Domain(name))) => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            _ => false,
        }
    }
}

/// Strips a domain's trailing dot. `None` if the domain is too long or has an invalid label.
fn normalize_host(host: Host) -> Option<Host> {
    let Host::Domain(name) = host else { return Some(host) };
    let name = name.strip_suffix('.').unwrap_or(&name);
    let is_label = |label: &str| {
        !label.is_empty()
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    (name.len() <= 253 && name.split('.').all(is_label)).then(|| Host::Domain(name.to_owned()))
}

impl FromStr for HostPattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let parse = || {
            let (hosts, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
                Some((hosts, port)) => (hosts, Some(port.parse().ok().filter(|&port| port != 0)?)),
                None => (text, None),
            };
            let host = |text| normalize_host(Host::parse(text).ok()?);
            let hosts = match hosts.strip_prefix("*.") {
                _ if hosts == "*" => Hosts::All,
                Some(parent) => match host(parent)? {
                    Host::Domain(parent) => Hosts::Under(parent),
                    _ => return None,
                },
                None => Hosts::One(host(hosts)?),
            };
            Some(Self { hosts, port })
        };
        parse().ok_or_else(|| {
            // The user may have pasted a whole URL, so keep its login and query out of the error.
            let server = text.rsplit('@').next().unwrap_or(text);
            PatternError(server.split('?').next().unwrap_or(server).to_owned())
        })
    }
}

impl TryFrom<String> for HostPattern {
    type Error = PatternError;

    fn try_from(text: String) -> Result<Self, PatternError> {
        text.parse()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::All => f.write_str("*")?,
            Hosts::Under(parent) => write!(f, "*.{parent}")?,
            Hosts::One(host) => host.fmt(f)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, url: &str) -> bool {
        pattern.parse::<HostPattern>().unwrap().matches(&url.parse().unwrap())
    }

    #[test]
    fn spellings_of_one_host_match_and_lookalikes_do_not() {
        for (pattern, url, expected) in [
            ("Example.COM", "https://example.com./a", true),
            ("bücher.example", "https://xn--bcher-kva.example", true),
            ("127.0.0.1:81", "http://0x7f.1:81", true),
            ("[::1]:81", "http://[0:0::1]:81", true),
            ("example.com", "http://example.com:80", true),
            ("example.com", "http://example.com:443", false),
            ("example.com", "https://example.com@evil.test", false),
            ("example.com", "https://evil.test\\@example.com", false),
            ("example.com", "https://evil.test#example.com", false),
            ("*", "ftp://example.com", false),
            ("*", "https://$(x).test", false),
        ] {
            assert_eq!(matches(pattern, url), expected, "{pattern} {url}");
        }
    }

    #[test]
    fn a_url_with_port_zero_has_no_pattern_since_none_could_be_granted() {
        assert_eq!(HostPattern::of(&"https://example.com:0".parse().unwrap()), None);
    }

    #[test]
    fn one_port_does_not_cover_every_port() {
        let [one, every] = ["*:443", "*"].map(|text| text.parse::<HostPattern>().unwrap());
        assert!(every.covers(&one) && !one.covers(&every));
    }

    #[test]
    fn malformed_patterns_are_rejected() {
        for text in [
            "",
            "https://a.com",
            "a.com/x",
            "a.com:0",
            "a.com:x",
            "a.*.com",
            "*a.com",
            "*.1.2.3.4",
            "::1",
            "u@a.com",
            " a.com",
        ] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }

    #[test]
    fn matching_goes_by_whole_labels_and_the_port() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut server = || {
            let labels: Vec<_> = (0..random.usize(1..4))
                .map(|_| ["a", "b", "ab", "a-b"][random.usize(..4)])
                .collect();
            (labels, [None, Some(443), Some(8443)][random.usize(..3)], random.bool())
        };
        let spell = |labels: &[&str], port: Option<u16>| {
            labels.join(".") + &port.map(|port| format!(":{port}")).unwrap_or_default()
        };
        let mut hits = 0;
        for _ in 0..20_000 {
            let ((granted, granted_port, is_wild), (asked, asked_port, _)) = (server(), server());
            let pattern =
                format!("{}{}", if is_wild { "*." } else { "" }, spell(&granted, granted_port));
            let host_matches = if is_wild {
                asked.len() > granted.len() && asked.ends_with(&granted)
            } else {
                asked == granted
            };
            let expected = host_matches && granted_port.unwrap_or(443) == asked_port.unwrap_or(443);
            let asked = spell(&asked, asked_port);
            assert_eq!(
                matches(&pattern, &format!("https://{asked}/")),
                expected,
                "{pattern} {asked}"
            );

            let parsed: HostPattern = pattern.parse().unwrap();
            assert_eq!(
                (parsed.covers(&asked.parse().unwrap()), parsed.to_string()),
                (expected, pattern)
            );
            hits += usize::from(expected);
        }
        assert!(hits > 200);
    }
}

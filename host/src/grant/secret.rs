//! Credentials that the host adds to requests. A guest never sees them.

use std::fmt;

use http::{HeaderName, HeaderValue};
use memchr::memmem;
use serde::Deserialize;
use url::Url;

use super::{HostPattern, Reach, Sensitive, quoted};

/// The config of a secret: where its value is read from, and where it is sent.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretSpec {
    /// The environment variable that holds the value.
    pub env: String,
    /// The only server that receives the secret.
    pub host: HostPattern,
    /// The header to send, with `{}` as the placeholder for the value.
    #[serde(default = "bearer")]
    pub header: String,
}

fn bearer() -> String {
    "Authorization: Bearer {}".to_owned()
}

/// Formats the spec as a TOML inline table, as in the config.
impl fmt::Display for SecretSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [env, host, header] = [quoted(&self.env), quoted(&self.host), quoted(&self.header)];
        write!(f, "{{ env = {env}, host = {host}, header = {header} }}")
    }
}

/// Why a secret cannot be used. No message contains the secret's value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    /// The environment variable is unset or empty.
    #[error("the variable {0} is not set. Set it where Toolcrib is started, or remove this secret")]
    Unset(String),
    /// The environment variable contains a character that is not valid in a header.
    #[error(
        "the variable {0} holds a line break or another control character. Set it to the secret alone"
    )]
    BadValue(String),
    /// The `host` has a wildcard.
    #[error("a secret goes to one server, so its `host` cannot have a wildcard")]
    Wildcard,
    /// The `header` is malformed.
    #[error(
        "a secret's `header` is a name, a colon and a value with {{}} in it, like \"Authorization: Bearer {{}}\""
    )]
    BadHeader,
}

/// A secret with its value, which `Debug` does not show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// The secret's name in the config.
    pub name: String,
    /// Where the value is read from, and where it is sent.
    pub spec: SecretSpec,
    pub(crate) header: Sensitive<(HeaderName, HeaderValue)>,
    pub(crate) value: Sensitive<String>,
}

impl Secret {
    /// Binds `value` to a server and a header.
    pub fn new(name: &str, spec: SecretSpec, value: &str) -> Result<Self, SecretError> {
        if !spec.host.is_exact() {
            return Err(SecretError::Wildcard);
        }
        let parts = spec.header.split_once(':').filter(|(_, template)| {
            template.contains("{}") && !template.contains(char::is_control)
        });
        let (header_name, template) = parts.ok_or(SecretError::BadHeader)?;
        let header_name = header_name.trim().parse().map_err(|_| SecretError::BadHeader)?;
        let value = value.trim();
        if value.is_empty() {
            return Err(SecretError::Unset(spec.env));
        }
        let Ok(mut header_value) = HeaderValue::try_from(template.trim().replace("{}", value))
        else {
            return Err(SecretError::BadValue(spec.env));
        };
        header_value.set_sensitive(true);
        Ok(Self {
            name: name.to_owned(),
            spec,
            header: (header_name, header_value).into(),
            value: value.into(),
        })
    }

    pub(super) fn is_for(&self, url: &Url, reach: Reach) -> bool {
        let host = &self.spec.host;
        let is_loopback =
            reach == Reach::Loopback || host.address().is_some_and(|address| address.is_loopback());
        host.matches(url) && (url.scheme() == "https" || (is_loopback && host.has_port()))
    }

    /// Whether a header name contains the secret. Ignores case, because header names are
    /// lowercased.
    pub(crate) fn is_in_name(&self, name: &HeaderName) -> bool {
        let value = self.value.as_bytes();
        name.as_str().as_bytes().windows(value.len()).any(|part| part.eq_ignore_ascii_case(value))
    }

    /// Overwrites each occurrence of the secret in `bytes` with `*`, keeping the length.
    pub(crate) fn scrub(&self, bytes: &mut [u8]) {
        let finder = memmem::Finder::new(self.value.as_bytes());
        let mut rest = bytes;
        while let Some(start) = finder.find(rest) {
            let (found, after) = rest[start..].split_at_mut(self.value.len());
            found.fill(b'*');
            rest = after;
        }
    }
}

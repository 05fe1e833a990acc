//! HTTP requests, to the servers that the user has granted.
//!
//! ```no_run
//! # fn page() -> toolcrib_sdk::Result<String> {
//! let page = toolcrib_sdk::http::get("https://example.com")?.text();
//! # Ok(page) }
//! ```

mod wasi;

use serde::{Serialize, de::DeserializeOwned};
pub use url::Url;

use crate::{Error, Result};

const MAX_REDIRECTS: usize = 10;
const QUOTED_CHARACTERS: usize = 300;

/// Gets a URL. A status of 400 or more is an error.
pub fn get(url: impl AsRef<str>) -> Result<Response> {
    Request::new("GET", url)?.send()?.success()
}

/// Posts JSON to a URL. A status of 400 or more is an error.
pub fn post(url: impl AsRef<str>, json: &impl Serialize) -> Result<Response> {
    Request::new("POST", url)?.json(json)?.send()?.success()
}

/// A request of any kind.
#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    method: String,
    url: Url,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: &str, url: impl AsRef<str>) -> Result<Self> {
        let text = url.as_ref();
        let url = Url::parse(text).ok().filter(is_http);
        let url = url.ok_or_else(|| {
            Error::invalid_arguments(format!(
                "`{text}` is not a URL that starts with https:// or http://"
            ))
        })?;
        Ok(Self { method: method.to_owned(), url, headers: Vec::new(), body: Vec::new() })
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_ascii_lowercase(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets the body to JSON.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Sends it, and follows up to ten redirects. Any status is a response.
    pub fn send(mut self) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let response = wasi::send(&self)
                .map_err(|cause| Error::failed(format!("cannot reach {}: {cause}", self.url)))?;
            match response
                .header("location")
                .and_then(|location| self.url.join(location).ok())
                .filter(is_http)
            {
                Some(next) if matches!(response.status, 301..=303 | 307 | 308) => {
                    self.redirect(response.status, next)
                }
                _ => return Ok(response),
            }
        }
        Err(Error::failed(format!("{} was redirected more than {MAX_REDIRECTS} times", self.url)))
    }

    fn redirect(&mut self, status: u16, next: Url) {
        if (status == 303 && self.method != "HEAD") || (status < 303 && self.method == "POST") {
            (self.method, self.body) = ("GET".to_owned(), Vec::new());
            self.headers.retain(|(name, _)| name != "content-type");
        }
        if next.origin() != self.url.origin() {
            self.headers.retain(|(name, _)| name != "authorization" && name != "cookie");
        }
        self.url = next;
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// A whole response.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Response {
    /// Where it came from, after any redirects.
    pub url: Url,
    /// Such as 200.
    pub status: u16,
    /// Its headers, with names in lower case.
    pub headers: Vec<(String, Vec<u8>)>,
    /// Its body.
    pub body: Vec<u8>,
}

impl Response {
    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// The body as UTF-8, with U+FFFD for anything that is not.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Error::failed(format!("{} sent unexpected JSON: {error}", self.url)))
    }

    /// An error that quotes the start of the body, if the status is 400 or more.
    pub fn success(self) -> Result<Self> {
        if self.status < 400 {
            return Ok(self);
        }
        let start: String = self.text().chars().take(QUOTED_CHARACTERS).collect();
        Err(Error::failed(format!("{} answered {}: {}", self.url, self.status, start.trim())))
    }
}

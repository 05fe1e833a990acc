//! Downloads a file over HTTP, with a size limit.

use std::{error::Error, fs::File, io::Write, path::Path, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::{Client, ClientBuilder, redirect::Policy};
use url::Url;

use super::{InstallError, credentials, unpack::MAX_BYTES};
use crate::web::{is_loopback, root_cause};

/// The timeout for connecting and for each read.
pub const NETWORK_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

pub async fn get(url: &Url, file: &Path) -> Result<(), InstallError> {
    let shown = credentials::redact(url.as_str());
    let failed = |error: reqwest::Error| remote(&shown, &error);
    let client = client(is_loopback(url)).build().map_err(failed)?;
    let response = client.get(credentials::add_to(url)?).send().await.map_err(failed)?;
    let status = response.status();
    if !status.is_success() {
        // Some servers answer 404 for a private file.
        let advice = match status.as_u16() {
            401 | 403 | 404 => {
                format!(". If it is private, {} has to hold its token", super::error::VARIABLE)
            }
            _ => String::new(),
        };
        return Err(InstallError::Remote(shown, format!("it answered {status}{advice}")));
    }
    save(&shown, response.content_length(), response.bytes_stream(), file).await
}

/// A client builder for downloads. With `is_local` it bypasses proxies, which must not see loopback
/// requests.
pub fn client(is_local: bool) -> ClientBuilder {
    let redirects = Policy::custom(move |next| match next.url() {
        _ if next.previous().len() > MAX_REDIRECTS => next.error("it redirects too often"),
        to if is_safe_to_follow(is_local, to) => next.follow(),
        _ => next.error("it redirects to an address without https"),
    });
    let client = Client::builder()
        .redirect(redirects)
        // A redirect would pass the query, with its token, to the next server in `Referer`.
        .referer(false)
        .no_gzip()
        .connect_timeout(NETWORK_TIMEOUT)
        .read_timeout(NETWORK_TIMEOUT)
        .user_agent(concat!("toolcrib/", env!("CARGO_PKG_VERSION")));
    if is_local { client.no_proxy() } else { client }
}

/// Whether a redirect to `next` may be followed. Plain HTTP is allowed only from loopback to
/// loopback.
pub fn is_safe_to_follow(is_local: bool, next: &Url) -> bool {
    next.scheme() == "https" || (is_local && is_loopback(next))
}

pub async fn save<E: Error + 'static>(
    from: &impl ToString,
    declared_length: Option<u64>,
    mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    file: &Path,
) -> Result<(), InstallError> {
    let (mut file, mut length) = (File::create_new(file)?, 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| remote(from, &error))?;
        length += chunk.len() as u64;
        if declared_length.unwrap_or(0).max(length) > MAX_BYTES {
            return Err(InstallError::TooLarge);
        }
        file.write_all(&chunk)?;
    }
    Ok(())
}

pub fn remote(address: &impl ToString, error: &(dyn Error + 'static)) -> InstallError {
    InstallError::Remote(
        address.to_string(),
        credentials::redact_urls(&root_cause(error).to_string()),
    )
}

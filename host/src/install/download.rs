//! Saves a file from the web, within a bound.

use std::{error::Error, fs::File, io::Write, path::Path, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::{Client, redirect::Policy};
use url::Url;

use super::{InstallError, unpack::MAX_BYTES};
use crate::web::{is_loopback, root_cause};

/// How long a server may be silent.
pub const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

pub async fn get(url: &Url, file: &Path) -> Result<(), InstallError> {
    let failed = |error: reqwest::Error| remote(url, &error);
    let is_local = is_loopback(url);
    let redirects = Policy::custom(move |next| match next.url() {
        _ if next.previous().len() > MAX_REDIRECTS => next.error("it redirects too often"),
        to if to.scheme() == "https" || (is_local && is_loopback(to)) => next.follow(),
        _ => next.error("it redirects to an address without https"),
    });
    let client = Client::builder()
        .redirect(redirects)
        .no_gzip()
        .connect_timeout(PATIENCE)
        .read_timeout(PATIENCE);
    let client = client.user_agent(concat!("toolcrib/", env!("CARGO_PKG_VERSION")));
    let client = if is_local { client.no_proxy() } else { client };
    let response = client.build().map_err(failed)?.get(url.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(InstallError::Remote(
            url.to_string(),
            format!("it answered {}", response.status()),
        ));
    }
    save(url, response.content_length(), response.bytes_stream(), file).await
}

pub async fn save<E: Error + 'static>(
    from: &impl ToString,
    promised: Option<u64>,
    mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    file: &Path,
) -> Result<(), InstallError> {
    let (mut file, mut length) = (File::create_new(file)?, 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| remote(from, &error))?;
        length += chunk.len() as u64;
        if promised.unwrap_or(0).max(length) > MAX_BYTES {
            return Err(InstallError::TooLarge);
        }
        file.write_all(&chunk)?;
    }
    Ok(())
}

pub fn remote(address: &impl ToString, error: &(dyn Error + 'static)) -> InstallError {
    InstallError::Remote(address.to_string(), root_cause(error).to_string())
}

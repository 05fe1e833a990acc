//! Reads from an OCI registry. The OCI client reads answers without a limit, so it only pushes.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use http::{
    StatusCode,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use http_auth::ChallengeParser;

use oci_client::{
    Reference,
    manifest::{
        IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
        OCI_IMAGE_MEDIA_TYPE, OciImageManifest, OciManifest,
    },
    secrets::RegistryAuth,
};
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use sha2::{Digest, Sha256, Sha512};
use url::Url;

use super::{InstallError, download};
use crate::web::{is_loopback, read_body};

/// The limit on a manifest, which the distribution spec suggests, and on a token.
const MAX_ANSWER: usize = 4 << 20;
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];

pub struct Registry<'a> {
    reference: &'a Reference,
    client: Client,
    base: String,
    auth: RegistryAuth,
    /// Where to get a token, if the registry wants one.
    token_server: Option<Url>,
}

#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    access_token: Option<String>,
}

/// Whether the registry is on loopback, where it is reached by plain HTTP.
pub fn is_local(reference: &Reference) -> bool {
    Url::parse(&format!("http://{}", reference.resolve_registry()))
        .is_ok_and(|url| is_loopback(&url))
}

pub fn needs_login(reference: &Reference) -> InstallError {
    let why = format!("it is not there, or needs `docker login {}`", reference.registry());
    InstallError::Remote(reference.to_string(), why)
}

impl<'a> Registry<'a> {
    /// Asks the registry how to sign in. Fails if `auth` would go to a token server without https.
    pub async fn open(reference: &'a Reference, auth: RegistryAuth) -> Result<Self, InstallError> {
        let (is_local, failed) = (is_local(reference), |error| download::remote(reference, &error));
        let client = download::client(is_local).build().map_err(failed)?;
        let base = format!(
            "{}://{}/v2/",
            if is_local { "http" } else { "https" },
            reference.resolve_registry()
        );
        let response = client.get(&base).send().await.map_err(failed)?;
        let token_servers = token_servers(&response, reference);
        let is_unsafe = token_servers.iter().any(|url| !download::is_safe_to_follow(is_local, url));
        let token_server = token_servers.into_iter().next();
        let registry = Self { reference, client, base, auth, token_server };
        if is_unsafe && registry.auth != RegistryAuth::Anonymous {
            return Err(registry.refuse("it wants your password sent to a token server without https. Its `realm` has to be an https URL"));
        }
        Ok(registry)
    }

    /// Trades the password for a token, if the registry wants one.
    pub async fn sign_in(mut self) -> Result<Self, InstallError> {
        if let Some(url) = self.token_server.take() {
            let answer = self.read(self.send(self.client.get(url)).await?).await?;
            let token = serde_json::from_slice(&answer)
                .ok()
                .and_then(|answer: TokenAnswer| answer.token.or(answer.access_token));
            self.auth = RegistryAuth::Bearer(
                token.ok_or_else(|| self.refuse("its token server gave no token"))?,
            );
        }
        Ok(self)
    }

    /// The reference's manifest and its digest. Of an index, it is the one for Wasm.
    pub async fn manifest(&self) -> Result<(OciImageManifest, String), InstallError> {
        let name = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        let entries = match self.any_manifest(name).await? {
            (OciManifest::Image(manifest), digest) => return Ok((manifest, digest)),
            (OciManifest::ImageIndex(index), _) => index.manifests,
        };
        let for_wasm = entries.iter().find(|entry| {
            entry
                .platform
                .as_ref()
                .is_some_and(|platform| platform.architecture.to_string() == "wasm")
        });
        let none = || self.refuse("its index has no image for Wasm");
        match self.any_manifest(&for_wasm.ok_or_else(none)?.digest).await? {
            (OciManifest::Image(manifest), digest) => Ok((manifest, digest)),
            _ => Err(none()),
        }
    }

    /// Saves the blob with this digest to `file`.
    pub async fn save_blob(&self, digest: &str, file: &Path) -> Result<(), InstallError> {
        let response = self.send(self.get("blobs", digest)?).await?;
        download::save(self.reference, response.content_length(), response.bytes_stream(), file)
            .await?;
        self.check_digest(digest, BufReader::new(File::open(file)?))
    }

    async fn any_manifest(&self, name: &str) -> Result<(OciManifest, String), InstallError> {
        let request = self.get("manifests", name)?.header(ACCEPT, MANIFEST_TYPES.join(", "));
        let bytes = self.read(self.send(request).await?).await?;
        let digest = match name.contains(':') {
            true => self.check_digest(name, &bytes[..]).map(|()| name.to_owned())?,
            false => format!("sha256:{}", hex_digest::<Sha256>(&bytes[..])?),
        };
        let manifest =
            serde_json::from_slice(&bytes).map_err(|_| self.refuse("its manifest is not valid"))?;
        Ok((manifest, digest))
    }

    fn get(&self, kind: &str, name: &str) -> Result<RequestBuilder, InstallError> {
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || ":._-".contains(c)) {
            return Err(self.refuse("its manifest has a digest that is not valid"));
        }
        Ok(self.client.get(format!("{}{}/{kind}/{name}", self.base, self.reference.repository())))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, InstallError> {
        let request = match &self.auth {
            RegistryAuth::Anonymous => request,
            RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
            RegistryAuth::Bearer(token) => request.bearer_auth(token),
        };
        let response =
            request.send().await.map_err(|error| download::remote(self.reference, &error))?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(needs_login(self.reference)),
            StatusCode::NOT_FOUND => {
                Err(self.refuse("the registry does not have it. Check its name and its tag"))
            }
            status => Err(self.refuse(&format!("it answered {status}"))),
        }
    }

    async fn read(&self, response: Response) -> Result<Vec<u8>, InstallError> {
        let body = read_body(response, MAX_ANSWER)
            .await
            .map_err(|error| download::remote(self.reference, &error))?;
        body.ok_or_else(|| self.refuse("its manifest or token is larger than 4 MiB"))
    }

    fn check_digest(&self, digest: &str, content: impl BufRead) -> Result<(), InstallError> {
        let is_right = match digest.split_once(':') {
            Some(("sha256", expected)) => hex_digest::<Sha256>(content)? == expected,
            Some(("sha512", expected)) => hex_digest::<Sha512>(content)? == expected,
            _ => false,
        };
        is_right
            .then_some(())
            .ok_or_else(|| self.refuse("what it sent does not have the digest that was asked for"))
    }

    fn refuse(&self, why: &str) -> InstallError {
        InstallError::Remote(self.reference.to_string(), why.to_owned())
    }
}

/// The URLs at which `Bearer` challenges offer a token for pulling `reference`.
fn token_servers(response: &Response, reference: &Reference) -> Vec<Url> {
    let header = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
    let challenges = ChallengeParser::new(header.unwrap_or_default()).flatten();
    let bearers = challenges.filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    let params: Vec<_> = bearers.flat_map(|challenge| challenge.params).collect();
    let values = |wanted| {
        params
            .iter()
            .filter(move |(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value.to_unescaped())
    };
    let with_query = |mut url: Url| {
        url.query_pairs_mut()
            .append_pair("scope", &format!("repository:{}:pull", reference.repository()))
            .extend_pairs(values("service").map(|service| ("service", service)));
        url
    };
    values("realm").filter_map(|realm| Url::parse(&realm).ok()).map(with_query).collect()
}

fn hex_digest<D: Digest>(mut content: impl BufRead) -> io::Result<String> {
    let mut digest = D::new();
    loop {
        let chunk = content.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect());
        }
        digest.update(chunk);
        content.consume(length);
    }
}

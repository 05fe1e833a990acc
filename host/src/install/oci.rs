//! Pulls and pushes plugins as OCI artifacts. A single component uses the CNCF Wasm layout, which
//! other hosts can read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use docker_credential::{CredentialRetrievalError, DockerCredential};
use http::header::WWW_AUTHENTICATE;
use http_auth::ChallengeParser;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol, Config, ImageLayer},
    errors::OciDistributionError,
    manifest::{ImageIndexEntry, OCI_IMAGE_MEDIA_TYPE, OciImageManifest, WASM_LAYER_MEDIA_TYPE},
    secrets::RegistryAuth,
};
use serde_json::{Value, json};
use url::Url;
use wasmparser::{Parser, Payload};

use super::{
    InstallError, Source,
    download::{self, NETWORK_TIMEOUT},
    pack,
    source::Format,
    unpack,
};
use crate::web::is_loopback;

const COMPONENT: &str = "application/wasm";
const COMPONENT_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const FOLDER: &str = "application/vnd.toolcrib.plugin.v1.tar+gzip";
const FOLDER_CONFIG: &str = "application/vnd.toolcrib.plugin.config.v1+json";

/// Saves the artifact's plugin layer to `file`. Returns the reference with its digest, and the
/// layer's format.
pub async fn pull(reference: &Reference, file: &Path) -> Result<(Reference, Format), InstallError> {
    let ((client, auth), failed) = (connect(reference).await?, |error| explain(reference, &error));
    let (manifest, digest) = client.pull_image_manifest(reference, &auth).await.map_err(failed)?;
    let known = manifest.layers.iter().filter_map(|layer| match &*layer.media_type {
        COMPONENT | WASM_LAYER_MEDIA_TYPE => Some((layer, Format::Component)),
        FOLDER => Some((layer, Format::TarGz)),
        _ => None,
    });
    let [(layer, format)] = known.collect::<Vec<_>>()[..] else {
        let why = "it is not one Wasm component or one plugin. It may be a container's image";
        return Err(InstallError::Remote(reference.to_string(), why.to_owned()));
    };
    // Pull by digest only, so that external URLs in the manifest are not followed.
    let blob = client.pull_blob_stream(reference, layer.digest.as_str()).await.map_err(failed)?;
    download::save(reference, blob.content_length, blob, file).await?;
    Ok((reference.clone_with_digest(digest), format))
}

/// Publishes the component or the plugin's folder at `path`. Returns the hidden files that were left out.
pub async fn push(path: &Path, to: &Source) -> Result<Vec<PathBuf>, InstallError> {
    let Source::Oci(reference) = to else {
        return Err(InstallError::BadSource(
            to.to_string(),
            "only an OCI reference, such as ghcr.io/acme/tool:1.0, can be pushed to",
        ));
    };
    let (layer, config, left_out) = if path.is_dir() {
        let (archive, left_out) = pack::folder(path)?;
        // Unpack the archive as a test, so that a plugin that cannot be installed is not published.
        unpack::tar(flate2::read::GzDecoder::new(&archive[..]), tempfile::tempdir()?.path())?;
        (
            ImageLayer::new(archive, FOLDER.into(), None),
            Config::new("{}", FOLDER_CONFIG.into(), None),
            left_out,
        )
    } else {
        let layer = ImageLayer::new(fs::read(path)?, COMPONENT.into(), None);
        let config = component_config(&layer, fs::metadata(path)?.modified()?);
        let config = config.map_err(|error| {
            InstallError::BadFile(path.display().to_string(), error.to_string())
        })?;
        (layer, Config::new(config.to_string(), COMPONENT_CONFIG.into(), None), Vec::new())
    };
    let layers = [layer];
    let mut manifest = OciImageManifest::build(&layers, &config, None);
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());
    let (client, auth) = connect(reference).await?;
    let pushed = client.push(reference, &layers, config, &auth, Some(manifest)).await;
    pushed.map(|_| left_out).map_err(|error| explain(reference, &error))
}

fn component_config(
    layer: &ImageLayer,
    created: std::time::SystemTime,
) -> wasmparser::Result<Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(&layer.data) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => section
                .into_iter()
                .try_for_each(|import| import.map(|import| imports.push(import.name.name)))?,
            Payload::ComponentExportSection(section) if depth == 1 => section
                .into_iter()
                .try_for_each(|export| export.map(|export| exports.push(export.name.name)))?,
            _ => {}
        }
    }
    Ok(json!({
        "created": humantime::format_rfc3339_seconds(created.max(std::time::UNIX_EPOCH)).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.sha256_digest()],
        "component": {"imports": imports, "exports": exports},
    }))
}

async fn connect(reference: &Reference) -> Result<(Client, RegistryAuth), InstallError> {
    let registry = reference.resolve_registry();
    let is_local = Url::parse(&format!("http://{registry}")).is_ok_and(|url| is_loopback(&url));
    let for_wasm = |entries: &[ImageIndexEntry]| {
        let is_wasm = |entry: &&ImageIndexEntry| {
            entry
                .platform
                .as_ref()
                .is_some_and(|platform| platform.architecture.to_string() == "wasm")
        };
        entries.iter().find(is_wasm).map(|entry| entry.digest.clone())
    };
    let config = ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        platform_resolver: Some(Box::new(for_wasm)),
        use_monolithic_push: true,
        connect_timeout: Some(NETWORK_TIMEOUT),
        read_timeout: Some(10 * NETWORK_TIMEOUT),
        // A proxy would read the password in plain HTTP. This client ignores the environment's
        // proxies only if it is given one of its own, so it gets one that applies to no host.
        http_proxy: is_local.then(|| format!("http://{registry}")),
        no_proxy: is_local.then(|| "*".to_owned()),
        ..ClientConfig::default()
    };
    let refuse = |why: &str| InstallError::Remote(reference.to_string(), why.to_owned());
    let server =
        if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    let auth = match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            RegistryAuth::Basic(user, password)
        }
        // Registries that issue identity tokens accept them as the password of this placeholder
        // user.
        Ok(DockerCredential::IdentityToken(token)) => {
            RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".to_owned(), token)
        }
        Err(CredentialRetrievalError::CredentialDecodingError) => {
            return Err(refuse(
                "Docker's credentials for it are damaged. Run `docker login` again",
            ));
        }
        Err(_) => RegistryAuth::Anonymous,
    };
    if !matches!(auth, RegistryAuth::Anonymous) {
        check_token_server(reference, is_local).await?;
    }
    Ok((Client::try_from(config).map_err(|error| explain(reference, &error))?, auth))
}

/// Rejects a registry whose token server is not safe to use. The OCI client would send the password
/// to any token server that the registry names, even over plain HTTP.
async fn check_token_server(reference: &Reference, is_local: bool) -> Result<(), InstallError> {
    let failed = |error: reqwest::Error| download::remote(reference, &error);
    let scheme = if is_local { "http" } else { "https" };
    let client = download::client(is_local).build().map_err(failed)?;
    let request = client.get(format!("{scheme}://{}/v2/", reference.resolve_registry()));
    let response = request.send().await.map_err(failed)?;
    let header = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
    let is_unsafe = ChallengeParser::new(header.unwrap_or_default())
        .flatten()
        .filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
        .flat_map(|challenge| challenge.params)
        .filter(|(name, _)| name.eq_ignore_ascii_case("realm"))
        .filter_map(|(_, realm)| Url::parse(&realm.to_unescaped()).ok())
        .any(|realm| !download::is_safe_to_follow(is_local, &realm));
    if is_unsafe {
        let why = "it wants your password sent to a token server without https. Its `realm` has to be an https URL";
        return Err(InstallError::Remote(reference.to_string(), why.to_owned()));
    }
    Ok(())
}

fn explain(reference: &Reference, error: &OciDistributionError) -> InstallError {
    match error {
        OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::AuthenticationFailure(_)
        | OciDistributionError::ServerError { code: 401 | 403, .. } => {
            let why = format!("it is not there, or needs `docker login {}`", reference.registry());
            InstallError::Remote(reference.to_string(), why)
        }
        other => download::remote(reference, other),
    }
}

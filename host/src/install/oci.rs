//! Pulls and pushes plugins as OCI artifacts. A single component uses the CNCF Wasm layout, which
//! other hosts can read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use docker_credential::{CredentialRetrievalError, DockerCredential};

use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol, Config, ImageLayer},
    errors::OciDistributionError,
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest, WASM_LAYER_MEDIA_TYPE},
    secrets::RegistryAuth,
};
use serde_json::{Value, json};

use wasmparser::{Parser, Payload};

use super::{
    InstallError, Source,
    download::{self, NETWORK_TIMEOUT},
    pack,
    registry::{Registry, is_local, needs_login},
    source::Format,
    unpack,
};

const COMPONENT: &str = "application/wasm";
const COMPONENT_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const FOLDER: &str = "application/vnd.toolcrib.plugin.v1.tar+gzip";
const FOLDER_CONFIG: &str = "application/vnd.toolcrib.plugin.config.v1+json";

/// Saves the artifact's plugin layer to `file`. Returns the reference with its digest, and the
/// layer's format.
pub async fn pull(reference: &Reference, file: &Path) -> Result<(Reference, Format), InstallError> {
    let registry = Registry::open(reference, credentials(reference)?).await?.sign_in().await?;
    let (manifest, digest) = registry.manifest().await?;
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
    registry.save_blob(&layer.digest, file).await?;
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
    let auth = credentials(reference)?;
    // The OCI client would send the password to any token server, even over plain HTTP.
    Registry::open(reference, auth.clone()).await?;
    let client = push_client(reference)?;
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

fn push_client(reference: &Reference) -> Result<Client, InstallError> {
    let (registry, is_local) = (reference.resolve_registry(), is_local(reference));
    let config = ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },

        use_monolithic_push: true,
        connect_timeout: Some(NETWORK_TIMEOUT),
        read_timeout: Some(10 * NETWORK_TIMEOUT),
        // A proxy would read the password in plain HTTP. This client ignores the environment's
        // proxies only if it is given one of its own, so it gets one that applies to no host.
        http_proxy: is_local.then(|| format!("http://{registry}")),
        no_proxy: is_local.then(|| "*".to_owned()),
        ..ClientConfig::default()
    };
    Client::try_from(config).map_err(|error| explain(reference, &error))
}

fn credentials(reference: &Reference) -> Result<RegistryAuth, InstallError> {
    let registry = reference.resolve_registry();
    let refuse = |why: &str| InstallError::Remote(reference.to_string(), why.to_owned());
    let server =
        if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    Ok(match docker_credential::get_credential(server) {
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
    })
}

fn explain(reference: &Reference, error: &OciDistributionError) -> InstallError {
    match error {
        OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::AuthenticationFailure(_)
        | OciDistributionError::ServerError { code: 401 | 403, .. } => needs_login(reference),
        other => download::remote(reference, other),
    }
}

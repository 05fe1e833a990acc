//! Checks and sends one HTTP request, and buffers its response.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use url::Url;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody};

use super::{Sender, bodies, scrub};
use crate::{
    grant::{HostPattern, Reach, Refusal, Secret, has_mutation},
    web::{AddressRefused, root_cause},
};

/// Many servers let these headers override the request method, so their values need the same
/// permission check.
const METHOD_OVERRIDES: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];

pub struct Exchange {
    sender: Sender,
    request: reqwest::Request,
    body: WasiBody,
    reach: Reach,
    /// Whether the plugin has any secret, for this server or another.
    has_secret: bool,
    response_timeout: Option<Duration>,
}

impl Exchange {
    /// Checks a request against the grants, and adds its secrets.
    pub fn admit(
        sender: Sender,
        request: Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<Self, Error> {
        let (mut parts, body) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string()).map_err(|_| sender.refuse(Refusal::BadUrl))?;
        let permit = |method: &str| {
            sender
                .access
                .grants
                .permit(method, &url, sender.only_reads)
                .map_err(|refusal| sender.refuse(refusal))
        };
        for other in METHOD_OVERRIDES.iter().flat_map(|name| parts.headers.get_all(*name)) {
            permit(other.to_str().unwrap_or_default())?;
        }
        let permit = permit(parts.method.as_str())?;

        let has_secret = !sender.access.grants.secrets.is_empty();
        if has_secret {
            scrub::ask_for_plain_response(&mut parts.headers);
        }
        for Secret { header, .. } in permit.secrets {
            let (name, value) = &**header;
            parts.headers.insert(name, value.clone());
        }
        // The HTTP client computes this header from the actual body.
        parts.headers.remove(header::CONTENT_LENGTH);

        let reach = permit.reach;
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;
        let response_timeout = options
            .first_byte_timeout
            .map(|wait| wait.saturating_add(options.connect_timeout.unwrap_or_default()));
        Ok(Self { sender, request, body, reach, has_secret, response_timeout })
    }

    pub async fn run(self) -> Result<Response<WasiBody>, Error> {
        let Self { sender, mut request, body, reach, has_secret, response_timeout } = self;
        let too_large = || sender.refuse(Refusal::Bodies(bodies::MAX_BYTES));
        let body = sender.body_budget.buffer(body).await?.ok_or_else(too_large)?;
        if sender.only_reads && has_mutation(&body.bytes) {
            return Err(sender.refuse(Refusal::Mutation));
        }
        if !body.bytes.is_empty() {
            *request.body_mut() = Some(Bytes::from_owner(body).into());
        } else if !request.method().is_safe() {
            request.headers_mut().insert(header::CONTENT_LENGTH, HeaderValue::from(0));
        }

        let _permit = sender.request_permits.acquire().await;
        let (url, clients) = (request.url().clone(), &sender.access.clients);
        let client = clients
            .get(reach, url.scheme() == "https")
            .map_err(|error| Error::InternalError(Some(error.to_string())))?;
        let response = tokio::time::timeout(
            response_timeout.unwrap_or(Duration::MAX),
            client.execute(request),
        )
        .await;
        let response = response
            .map_err(|_| Error::HttpResponseTimeout)?
            .map_err(|error| sender.explain(&error, &url))?;

        let (mut parts, body) = Response::from(response).into_parts();
        if has_secret {
            scrub::check_is_plain(&parts).map_err(|refusal| sender.refuse(refusal))?;
        }
        let mut body = sender
            .body_budget
            .buffer(body)
            .await
            .map_err(|error| sender.explain(&error, &url))?
            .ok_or_else(too_large)?;
        for secret in &sender.access.grants.secrets {
            scrub::scrub_headers(secret, &mut parts.headers);
            secret.scrub(&mut body.bytes);
        }
        Ok(Response::from_parts(
            parts,
            Full::new(Bytes::from_owner(body)).map_err(Error::from).boxed_unsync(),
        ))
    }
}

impl Sender {
    fn refuse(&self, refusal: Refusal) -> Error {
        self.ledger.refuse(refusal);
        Error::HttpRequestDenied
    }

    fn explain(&self, error: &reqwest::Error, url: &Url) -> Error {
        let cause = root_cause(error);
        match HostPattern::of(url) {
            Some(server) if cause.is::<AddressRefused>() => {
                self.refuse(Refusal::PrivateAddress(server))
            }
            _ => {
                let secrets = &self.access.grants.secrets;
                Error::InternalError(Some(scrub::scrub_error(secrets, cause.to_string())))
            }
        }
    }
}

//! Implements `host.send`, which takes a complete request and returns a complete response, with no
//! streaming.

use http::{HeaderName, HeaderValue};
use http_body_util::{BodyExt, Full};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::{MAX_HEADER_BYTES, Sender, explain};
use crate::sandbox::bindings::host::{Request, Response};

/// Added to the size of each header, so that the size limit also bounds the number of empty headers.
const HEADER_OVERHEAD: usize = 32;

impl Sender {
    pub async fn send_whole(&mut self, request: Request) -> Result<Response, String> {
        let request = self.checked(request)?;
        let response = self.exchange(request, RequestOptions::default()).await;
        let (parts, body) = response.map_err(|error| explain(&error))?.into_parts();
        let headers = parts.headers.iter();
        Ok(Response {
            status: parts.status.as_u16(),
            headers: headers
                .map(|(name, value)| (name.to_string(), value.as_bytes().into()))
                .collect(),
            body: body.collect().await.map_err(|error| explain(&error))?.to_bytes().into(),
        })
    }

    /// Builds the request, with the same validation that wasi:http applies when a guest builds one.
    fn checked(&mut self, request: Request) -> Result<http::Request<WasiBody>, String> {
        let Request { method, url, headers, body } = request;
        let size = headers.iter().map(|(name, value)| name.len() + value.len() + HEADER_OVERHEAD);
        if size.sum::<usize>() > MAX_HEADER_BYTES {
            return Err(format!("the headers are longer than {MAX_HEADER_BYTES} bytes"));
        }
        let is_forbidden = self.forbidden_header_filter();
        let mut request = http::Request::builder().method(&*method).uri(url);
        for (name, value) in headers {
            let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, value) = header
                .filter(|(name, _)| !is_forbidden(name))
                .ok_or_else(|| format!("the header `{name}`, or its value, is not allowed"))?;
            request = request.header(name, value);
        }
        let body = Full::new(body.into()).map_err(Error::from).boxed_unsync();
        request.body(body).map_err(|error| format!("the method or the URL is not valid: {error}"))
    }
}

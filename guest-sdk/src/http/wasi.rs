//! One exchange over wasi:http.

use std::{
    error::Error,
    io::{Read, Write},
};

use url::Position;
use wasip2::http::{
    outgoing_handler,
    types::{ErrorCode, Fields, Method, OutgoingBody, OutgoingRequest, Scheme},
};

use super::{Request, Response};
use crate::host::HAS_HOST;

pub fn send(Request { method, url, headers, body }: &Request) -> Result<Response, Box<dyn Error>> {
    if !HAS_HOST {
        return Err("a native test has no network".into());
    }
    let request = OutgoingRequest::new(
        Fields::from_list(headers).map_err(|error| format!("a header is not allowed: {error}"))?,
    );
    let scheme = if url.scheme() == "https" { Scheme::Https } else { Scheme::Http };
    (request.set_method(&Method::Other(method.clone())))
        .and(request.set_scheme(Some(&scheme)))
        .and(request.set_authority(Some(&url[Position::BeforeHost..Position::AfterPort])))
        .and(request.set_path_with_query(Some(&url[Position::BeforePath..Position::AfterQuery])))
        .map_err(|()| "the method or the URL is not valid")?;

    let outgoing = request.body().map_err(taken)?;
    let pending = outgoing_handler::handle(request, None).map_err(explain)?;
    // If the request is refused, so is its body, and the answer says why.
    if outgoing.write().map_err(taken)?.write_all(body).is_ok() {
        _ = OutgoingBody::finish(outgoing, None);
    }
    pending.subscribe().block();
    let response = pending.get().ok_or("there is no answer")?.map_err(taken)?.map_err(explain)?;

    let mut body = Vec::new();
    let incoming = response.consume().map_err(taken)?;
    incoming.stream().map_err(taken)?.read_to_end(&mut body)?;
    Ok(Response {
        url: url.clone(),
        status: response.status(),
        headers: response.headers().entries(),
        body,
    })
}

fn taken((): ()) -> &'static str {
    "a part of the exchange was taken twice"
}

fn explain(code: ErrorCode) -> String {
    match code {
        ErrorCode::HttpRequestDenied => "the host refused the request".to_owned(),
        ErrorCode::InternalError(Some(cause)) => cause,
        other => other.to_string(),
    }
}

//! Removes secrets from the responses that a guest receives.
//!
//! A secret can be detected only in a complete, unencoded response. So requests ask for such a
//! response, and any other is refused. This applies to every server that the plugin reaches, since
//! one server may echo a secret that was sent to another. Trailers are dropped unread: see
//! `BodyBudget::buffer`.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, response::Parts};

use crate::grant::{Refusal, Secret};

/// Character sets that encode ASCII text as different bytes, which would hide a secret.
const WIDE_CHARSETS: [&str; 6] = ["utf-16", "utf-32", "utf-7", "ucs-2", "ucs-4", "unicode"];

/// Removes the request headers that ask for an encoded body or a byte range. Servers may ignore all
/// of these headers, so a guest must already handle a full, unencoded response.
pub fn ask_for_plain_response(headers: &mut HeaderMap) {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for name in ["te", "accept-charset", "a-im", "request-range"] {
        headers.remove(name);
    }
    // Other range units, such as `items=0-9`, are used for pagination and are kept.
    if lowercase(headers, header::RANGE).any(|range| range.contains("bytes")) {
        headers.remove(header::RANGE);
    }
}

/// Refuses an encoded or partial response, in which a secret could go undetected.
pub fn check_is_plain(Parts { status, headers, .. }: &Parts) -> Result<(), Refusal> {
    // The HTTP client decodes a single `chunked`, and no other transfer coding.
    let transfer: Vec<_> = lowercase(headers, header::TRANSFER_ENCODING).collect();
    let is_wide = |kind: String| {
        let mut charsets = kind.split("charset").skip(1);
        charsets.any(|charset| WIDE_CHARSETS.iter().any(|wide| charset.contains(wide)))
    };
    if !(transfer.is_empty() || transfer == ["chunked"] || transfer == ["identity"])
        || lowercase(headers, header::CONTENT_ENCODING).any(|coding| coding != "identity")
        || lowercase(headers, header::CONTENT_TYPE).any(is_wide)
        || *status == StatusCode::IM_USED
    {
        return Err(Refusal::Compressed);
    }
    let ranges: Vec<_> = lowercase(headers, header::CONTENT_RANGE).collect();
    // Several ranges come as one multipart body, with no `Content-Range`.
    let is_multipart = *status == StatusCode::PARTIAL_CONTENT && ranges.is_empty();
    if is_multipart || ranges.iter().any(|range| range.contains("bytes")) {
        return Err(Refusal::ByteRange);
    }
    Ok(())
}

pub fn scrub_headers(secret: &Secret, headers: &mut HeaderMap) {
    let echoes: Vec<_> = headers.keys().filter(|name| secret.is_in_name(name)).cloned().collect();
    for name in echoes {
        headers.remove(name);
    }
    for value in headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        secret.scrub(&mut bytes);
        *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
    }
}

/// Removes secrets from an error message, which can contain text from the server, as an HTTP/2
/// GOAWAY error does.
pub fn scrub_error(secrets: &[Secret], text: String) -> String {
    let mut bytes = text.into_bytes();
    secrets.iter().for_each(|secret| secret.scrub(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn lowercase(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let values = headers.get_all(name).into_iter();
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase())
}

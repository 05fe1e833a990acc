//! Keeps secrets out of what a server sends back to a guest.
//!
//! A secret can be found only where it comes whole and unencoded. So requests ask for such a
//! response, and any other is refused. This holds for every server that the plugin reaches, since
//! one may pass on what another was sent. Trailers are never read: see `Room::hold`.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, response::Parts};

use crate::grant::{Refusal, Secret};

/// Character sets in which ASCII text has other bytes.
const WIDE_CHARSETS: [&str; 6] = ["utf-16", "utf-32", "utf-7", "ucs-2", "ucs-4", "unicode"];

/// Takes out of a request what asks for an encoded body, or for some of its bytes. A server is
/// free to ignore each of these headers, so a guest has to cope with the answer.
pub fn ask_for_plain_response(headers: &mut HeaderMap) {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for name in ["te", "accept-charset", "a-im", "request-range"] {
        headers.remove(name);
    }
    // Other ranges, such as `items=0-9`, choose a page of results.
    if lowercase(headers, header::RANGE).any(|range| range.contains("bytes")) {
        headers.remove(header::RANGE);
    }
}

/// Refuses a response in which a secret could go unseen.
pub fn check_is_plain(Parts { status, headers, .. }: &Parts) -> Result<(), Refusal> {
    // The client undoes one `chunked`, and no other transfer coding.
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

/// An error can quote the server, as that for HTTP/2's GOAWAY does.
pub fn scrub_error(secrets: &[Secret], text: String) -> String {
    let mut bytes = text.into_bytes();
    secrets.iter().for_each(|secret| secret.scrub(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn lowercase(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let values = headers.get_all(name).into_iter();
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase())
}

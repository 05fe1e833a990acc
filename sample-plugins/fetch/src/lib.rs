//! Read a web page as Markdown.

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use mime::Mime;
use toolcrib_sdk::{Content, Error, Need, Result, http::Request, plugin, tool};

plugin! {
    tools: [page],
    needs: [Need::net("*", "to fetch the pages that it is asked for")],
}

/// Fetches a URL. A web page comes back as Markdown, other text as it is, and an image as an image.
#[tool(read, idempotent)]
fn page(
    /// An address that starts with `https://` or `http://`.
    url: &str,
    /// How many characters to skip, to go on with a long page.
    #[default(0)]
    start: usize,
    /// The most characters to return.
    #[default(40_000)]
    limit: usize,
) -> Result<Content> {
    let accept = "text/markdown, text/html;q=0.9, */*;q=0.5";
    let response = Request::new("GET", url)?.header("accept", accept).send()?.success()?;
    let kind: Mime = response
        .header("content-type")
        .and_then(|kind| kind.parse().ok())
        .unwrap_or(mime::TEXT_PLAIN);
    if kind.type_() == mime::IMAGE && kind.suffix() != Some(mime::XML) {
        return Ok(Content::image(kind.essence_str(), response.body));
    }
    Ok(Content::text(excerpt(&readable(&kind, &response.body)?, start, limit)))
}

fn readable(kind: &Mime, body: &[u8]) -> Result<String> {
    let format = kind.suffix().unwrap_or(kind.subtype());
    if kind.type_() != mime::TEXT && ![mime::JSON, mime::XML, mime::JAVASCRIPT].contains(&format) {
        return Err(Error::failed(format!("it is {}, which is not text", kind.essence_str())));
    }
    let encoding = kind
        .get_param(mime::CHARSET)
        .and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if !matches!(kind.subtype().as_str(), "html" | "xhtml") {
        return Ok(text.into_owned());
    }
    Ok(HtmlToMarkdown::builder()
        .skip_tags(vec!["head", "script", "style", "noscript", "svg"])
        .build()
        .convert(&text)?)
}

fn excerpt(text: &str, start: usize, limit: usize) -> String {
    let mut characters = text.chars().skip(start);
    let shown: String = characters.by_ref().take(limit).collect();
    match characters.count() {
        0 => shown,
        left => format!("{shown}\n\n… and {left} more characters, from `start` {}.", start + limit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_become_markdown_in_their_own_encoding() {
        let read = |kind: &str, body| readable(&kind.parse().unwrap(), body);
        let page = b"<head><title>t</title></head><h1>Caf\xe9</h1><script>x</script><p><a href='/a'>link</a>";
        assert_eq!(read("text/html; charset=ISO-8859-1", page).unwrap(), "# Café\n\n[link](/a)");
        assert_eq!(read("application/ld+json", b"{}").unwrap(), "{}");
        assert!(read("application/pdf", b"").is_err());
    }

    #[test]
    fn a_long_page_says_where_to_go_on() {
        assert_eq!(excerpt("ééabc", 1, 2), "éa\n\n… and 2 more characters, from `start` 3.");
        assert_eq!(excerpt("abc", 1, 2), "bc");
    }
}

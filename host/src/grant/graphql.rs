//! Finds GraphQL mutations, which go to the same URL as queries do.

use serde::de::IgnoredAny;
use serde_json::Deserializer;
use url::form_urlencoded;

/// Whether a request's body has a mutation in it: as it is, in a JSON string, or in a form's field.
pub fn has_mutation(body: &[u8]) -> bool {
    // Quotes in a bare document are GraphQL's own.
    let is_json = serde_json::from_slice::<IgnoredAny>(body).is_ok();
    let mut rest = if is_json { body } else { &[] };
    let mut strings = std::iter::from_fn(|| {
        rest = &rest[memchr::memchr(b'"', rest)?..];
        let mut stream = Deserializer::from_slice(rest).into_iter::<String>();
        let text = stream.next()?.ok()?;
        rest = &rest[stream.byte_offset()..];
        Some(text)
    });
    defines_mutation(&String::from_utf8_lossy(body))
        || strings.any(|text| defines_mutation(&text))
        || form_urlencoded::parse(body)
            .any(|(name, text)| name == "query" && defines_mutation(&text))
}

/// Whether a definition at the top of a document starts with the word `mutation`.
fn defines_mutation(mut rest: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut depth, mut keyword) = (0_usize, None);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '"' => string_length(rest),
            _ if is_in_name(first) => rest.find(|c| !is_in_name(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        match first {
            '{' if depth == 0 && keyword.take() == Some("mutation") => return true,
            '{' | '(' => depth += 1,
            '}' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 && is_in_name(first) => keyword = keyword.or(Some(token)),
            _ => {}
        }
    }
    false
}

/// The length of the string or block string that `text` starts with.
fn string_length(text: &str) -> usize {
    let (quote, escapes): (&str, &[&str]) = if text.starts_with(r#"""""#) {
        (r#"""""#, &[r#"\""""#])
    } else {
        ("\"", &[r"\\", r#"\""#])
    };
    let mut at = quote.len();
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        if rest.starts_with(quote.as_bytes()) {
            return at + quote.len();
        }
        at += escapes
            .iter()
            .find(|escape| rest.starts_with(escape.as_bytes()))
            .map_or(1, |escape| escape.len());
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mutation_is_found_in_each_form_of_body() {
        for (document, expected) in [
            ("mutation { star }", true),
            ("# a comment\n\u{feff}, mutation Named($a: In = { b: 1 }) @live{ star }", true),
            (r#"query A { a(b: "{ \" é") } mutation B { b }"#, true),
            (r#"{ a(b: """ " \""" { \ """) } mutation { b }"#, true),
            ("query mutation { mutation { a } }", false),
            (r#"{ search(text: "} mutation {") } # mutation {"#, false),
            ("mutation rates in yeast", false),
        ] {
            let form = form_urlencoded::Serializer::new(String::new())
                .append_pair("query", document)
                .finish();
            let batch = json!([{"query": "{ a }"}, {"query": document}]).to_string();
            for body in [document, &form, &batch, &batch.replace("mut", r"\u006dut")] {
                assert_eq!(has_mutation(body.as_bytes()), expected, "{body}");
            }
        }
    }
}

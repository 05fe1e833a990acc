//! Finds GraphQL mutations, which go to the same URL as queries do.

use serde_json::{Deserializer, value::RawValue};
use url::form_urlencoded;

/// Whether a request body contains a mutation, as raw GraphQL or in a JSON or form field named
/// `query`.
pub fn has_mutation(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    let mut fields = form_urlencoded::parse(body);
    defines_mutation(&text)
        || has_mutation_in_json(&text)
        || fields.any(|(name, value)| name == "query" && defines_mutation(&value))
}

/// Scans only the string literals, because servers accept many bodies that are not valid JSON.
fn has_mutation_in_json(mut rest: &str) -> bool {
    let mut follows_query_key = false;
    while let Some(start) = rest.find('"') {
        let Some(Ok(raw)) = Deserializer::from_str(&rest[start..]).into_iter::<&RawValue>().next()
        else {
            return follows_query_key;
        };
        // A query with an unpaired surrogate cannot be decoded, so it counts as a mutation.
        let text = serde_json::from_str::<String>(raw.get());
        if follows_query_key && text.as_deref().map_or(true, defines_mutation) {
            return true;
        }
        follows_query_key = text.is_ok_and(|text| text.eq_ignore_ascii_case("query"));
        rest = &rest[start + raw.get().len()..];
    }
    false
}

/// Whether a top-level definition of a GraphQL document starts with the keyword `mutation`.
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
            let odd = format!(
                r#"{}{{"a": "\ud800", "query": {}, "variables": {{"b": "mutation {{"}}}}"#,
                '\u{feff}',
                json!(document)
            );
            for body in [document, &form, &batch, &odd, &batch.replace("mut", r"\u006dut")] {
                assert_eq!(has_mutation(body.as_bytes()), expected, "{body}");
            }
        }
    }
}

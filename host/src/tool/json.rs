//! Bounds the memory that JSON text from outside takes once it is parsed.
//!
//! A value takes about a hundred bytes however short its text is, so a message of tiny values can
//! grow a hundredfold.

/// Any message may take this much.
pub const BASE_MEMORY: usize = 64 << 20;
/// A larger one may take this many times its size. Copies of its text add less than six more.
const MAX_GROWTH: usize = 24;
/// What serde_json allocates, with the spare room of its lists and tables.
const VALUE: usize = 96;
const ARRAY: usize = 192;
const OBJECT: usize = 320;
const MEMBER: usize = 48;
const STRING: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("it has so many small values that reading it would take more than {} of memory. Send fewer at once, or send them as text", bytesize::ByteSize(*.0 as u64))]
pub struct TooDense(usize);

/// How much memory a message of this size may take.
pub fn allowance(size: usize) -> usize {
    size.saturating_mul(MAX_GROWTH).max(BASE_MEMORY)
}

/// The memory that rmcp needs for a message, if that is allowed. It holds a second copy while it
/// tries its types. `longest` is the limit on messages, most of which is for escapes.
pub fn weigh_message(text: &[u8], longest: usize) -> Result<usize, TooDense> {
    let allowed = allowance(text.len().min(longest / 6));
    weigh(text, allowed / 2).map(|bytes| bytes * 2).map_err(|_| TooDense(allowed))
}

/// About how many bytes `text` takes as a `Value`, unless that is more than `allowed`. The text
/// need not be valid.
pub fn weigh(mut text: &[u8], allowed: usize) -> Result<usize, TooDense> {
    let mut bytes = VALUE;
    while let [first, rest @ ..] = text {
        text = rest;
        bytes += match first {
            b',' => VALUE,
            b':' => MEMBER,
            b'[' => ARRAY + VALUE,
            b'{' => OBJECT + VALUE,
            b'"' => {
                text = after_string(rest);
                STRING + rest.len() - text.len()
            }
            _ => continue,
        };
        if bytes > allowed {
            return Err(TooDense(allowed));
        }
    }
    Ok(bytes)
}

fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_a_string_weighs_like_other_text() {
        let weight = |text: &str| weigh(text.as_bytes(), usize::MAX).unwrap();
        assert_eq!(weight(r#"["{,\"[,\\",1]"#), weight(r#"["abcdefgh",1]"#));
        assert!(weight(r#"["\\",{},{}]"#) > weight(r#"["\",{},{}"]"#) + 2 * OBJECT);
    }
}

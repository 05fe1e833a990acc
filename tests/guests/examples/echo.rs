//! Well-behaved tools, one for each kind of argument and result.

use std::sync::atomic::{AtomicU32, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toolcrib_sdk::{Content, Error, Result, plugin, tool};

plugin! { tools: [say, count_vowels, order, media, parse, calls, rewrite] }

/// Returns its text. This is a second sentence.
#[tool(read, idempotent, auto_inherit)]
fn say(
    /// What to say.
    text: &str,
    /// How often.
    #[default(1)]
    times: usize,
) -> String {
    text.repeat(times)
}

/// Counts the ASCII vowels of a text.
#[tool(read)]
fn count_vowels(text: &str) -> usize {
    text.bytes()
        .filter(|byte| matches!(byte.to_ascii_lowercase(), b'a' | b'e' | b'i' | b'o' | b'u'))
        .count()
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Item {
    id: u64,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    items: Vec<Item>,
    note: Option<String>,
}

/// Returns its arguments as a structure.
#[tool(destructive, name = "shop.order")]
fn order(items: Vec<Item>, note: Option<String>) -> Receipt {
    Receipt { items, note }
}

/// Returns one block of each kind.
#[tool]
fn media() -> Vec<Content> {
    vec![
        Content::text("caption"),
        Content::image("image/png", [1, 2, 3]),
        Content::audio("audio/wav", [4, 5, 6]),
        Content::text_resource("file:///a.csv", "text/csv", "a,b"),
        Content::blob_resource("file:///a.bin", "application/zip", [7, 8, 9]),
    ]
}

/// Reads a number, or fails.
#[tool]
fn parse(text: String) -> Result<i32> {
    if text.is_empty() {
        return Err(Error::invalid_arguments("`text` is empty"));
    }
    Ok(text.parse()?)
}

/// Counts the calls that this instance has seen.
#[tool]
fn calls() -> u32 {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    CALLS.fetch_add(1, Ordering::Relaxed) + 1
}

/// Parses JSON and writes it again.
#[tool]
fn rewrite(text: &str) -> Result<String> {
    Ok(serde_json::to_string(&serde_json::from_str::<serde_json::Value>(text)?)?)
}

//! The tools that MCP's conformance suite calls, under the names that it expects.
#![cfg(target_arch = "wasm32")]

use std::{thread::sleep, time::Duration};

use toolcrib_sdk::{Content, Result, log, plugin, progress, tool};

plugin! {
    tools: [
        test_simple_text, test_image_content, test_audio_content, test_embedded_resource,
        test_multiple_content_types, test_error_handling, test_tool_with_logging, test_logging_tool,
        test_tool_with_progress, test_streaming_elicitation, test_custom_headers, flood,
    ],
}

const PAUSE: Duration = Duration::from_millis(50);

/// Returns text.
#[tool]
fn test_simple_text() -> &'static str {
    "Some text."
}

/// Returns the start of an image.
#[tool]
fn test_image_content() -> Content {
    Content::image("image/png", b"\x89PNG\r\n\x1a\n")
}

/// Returns the start of a sound.
#[tool]
fn test_audio_content() -> Content {
    Content::audio("audio/wav", b"RIFF\0\0\0\0WAVE")
}

/// Returns a document.
#[tool]
fn test_embedded_resource() -> Content {
    Content::text_resource("test://embedded-resource", "text/plain", "A document.")
}

/// Returns three kinds of content.
#[tool]
fn test_multiple_content_types() -> Vec<Content> {
    vec![Content::text(test_simple_text()), test_image_content(), test_embedded_resource()]
}

/// Fails.
#[tool]
fn test_error_handling() -> Result<()> {
    Err("as asked".into())
}

/// Logs three times.
#[tool]
fn test_tool_with_logging() -> &'static str {
    for step in ["started", "working", "done"] {
        log::info!("{step}");
        sleep(PAUSE);
    }
    "logged"
}

/// Logs once.
#[tool]
fn test_logging_tool() {
    log::warn!("once");
}

/// Reports progress, once without having made any.
#[tool]
fn test_tool_with_progress() -> &'static str {
    for done in [0, 50, 50, 100] {
        progress(done, Some(100), "");
        sleep(PAUSE);
    }
    "finished"
}

/// Asks the client nothing, as no plugin can.
#[tool]
fn test_streaming_elicitation() {}

/// Takes an argument that travels in a header too.
#[tool]
fn test_custom_headers(#[schemars(extend("x-mcp-header" = "Region"))] region: String) -> String {
    region
}

/// Logs as fast as it can.
#[tool]
fn flood(lines: u32) {
    (1..=lines).for_each(|line| log::info!("line {line}"));
}

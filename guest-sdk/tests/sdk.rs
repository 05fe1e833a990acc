//! The macros, as a plugin's own native tests would use them.

use std::{fmt, num::ParseIntError};

use toolcrib_sdk::{Content, Error, Output, Result, plugin, tool};

plugin! { tools: [first_word, nothing, chained, both, nested::r#type, serde_json], stateful: true }

/// Borrows from its argument.
///
/// A second paragraph.
#[tool(read, auto_inherit)]
fn first_word(text: &str) -> &str {
    text.split(' ').next().unwrap_or_default()
}

/// Returns nothing.
#[tool]
fn nothing() {}

#[derive(Debug)]
struct Outer(ParseIntError);

impl fmt::Display for Outer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no number")
    }
}

impl std::error::Error for Outer {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// Fails with an error of its own type.
#[tool]
fn chained(#[serde(rename = "in")] arguments: String) -> Result<u8, Outer> {
    arguments.parse().map_err(Outer)
}

/// Returns text and JSON.
#[tool]
fn both() -> Result<Output> {
    Output::from(Content::text("shown")).with_structured(&[1])
}

mod nested {
    /// Has keywords for names, and an error that is itself serializable.
    #[toolcrib_sdk::tool]
    pub fn r#type(#[default("x")] r#ref: String) -> Result<Vec<String>, String> {
        if r#ref.is_empty() { Err("empty".to_owned()) } else { Ok(vec![r#ref]) }
    }
}

/// Has the name of a crate that it uses.
#[tool]
fn serde_json() -> serde_json::Value {
    serde_json::json!(null)
}

#[test]
fn each_return_type_becomes_its_output() {
    for (tool, arguments, expected) in [
        ("first_word", r#"{"text": "a\"b c"}"#, Ok("a\"b")),
        ("nothing", "{}", Ok("")),
        ("chained", r#"{"in": "7"}"#, Ok("7")),
        (
            "chained",
            r#"{"in": ""}"#,
            Err(Error::failed("no number: cannot parse integer from empty string")),
        ),
        ("both", "{}", Ok("shown")),
        ("type", "{}", Ok(r#"["x"]"#)),
        ("type", r#"{"ref": ""}"#, Err(Error::failed("empty"))),
        ("serde_json", "{}", Ok("null")),
    ] {
        assert_eq!(
            PLUGIN.call(tool, arguments).map(|output| output.text()),
            expected.map(str::to_owned)
        );
    }
    assert!(matches!(PLUGIN.call("nothing", r#"{"extra": 1}"#), Err(Error::InvalidArguments(_))));
}

#[test]
fn the_manifest_comes_from_the_source() {
    let manifest = PLUGIN.describe();
    assert!(manifest.stateful && manifest.tools[0].auto_inherit);
    assert_eq!(manifest.tools[0].description, "Borrows from its argument.\n\nA second paragraph.");
    let with_schema: Vec<_> = manifest
        .tools
        .iter()
        .filter(|tool| tool.output_schema.is_some())
        .map(|tool| &tool.name)
        .collect();
    assert_eq!(with_schema, ["chained", "type", "serde_json"]);
}

#[test]
fn misuse_is_a_clear_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}

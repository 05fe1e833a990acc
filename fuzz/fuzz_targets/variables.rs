//! The input is an argument of a plugin's MCP server.

#![no_main]

use libfuzzer_sys::fuzz_target;
use toolcrib::fuzzing::{expand, mask, variables_in};

const UNSET: &str = "TOOLCRIB_FUZZ_UNSET";
const GRANTED: [&str; 4] = ["TOKEN", "EMPTY", "NESTED", UNSET];
const SECRET: &str = "a value that was not granted";

fn lookup(name: &str) -> Option<String> {
    let value = match name {
        "TOKEN" => "t0ken",
        "EMPTY" => "",
        "NESTED" => "${TOKEN}${SECRET}",
        UNSET => return None,
        _ => SECRET,
    };
    Some(value.to_owned())
}

fuzz_target!(|text: &str| {
    let names = |text| variables_in(text).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
    let masked = mask(text);
    // The user decides on grants from the masked text. One `env:` is dropped at each reading.
    if !text.contains("env:env:") {
        assert_eq!(names(&masked), names(text));
    }

    let expanded = expand(text, &GRANTED, lookup);
    assert_eq!(expanded.as_ref().map(|(argument, _)| argument), expected(text).as_ref());
    let Some((argument, redacted)) = expanded else { return };
    assert!(!argument.contains(SECRET) || text.contains("granted"));
    if names(text).contains(&"TOKEN") {
        assert!(redacted.iter().any(|value| value == "t0ken"));
    }
});

/// A second implementation of expansion, which goes a character at a time.
fn expected(text: &str) -> Option<String> {
    let (mut done, mut open) = (String::new(), None::<String>);
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match (&mut open, character) {
            (None, '$') if characters.next_if_eq(&'{').is_some() => open = Some(String::new()),
            (None, _) => done.push(character),
            (Some(_), '}') => done += &value_of(&open.take()?)?,
            (Some(inside), _) => inside.push(character),
        }
    }
    Some(done + &open.map(|unclosed| format!("${{{unclosed}")).unwrap_or_default())
}

fn value_of(inside: &str) -> Option<String> {
    let mut parts = inside.splitn(2, ":-");
    let (name, default) = (parts.next()?, parts.next().map(str::to_owned));
    match name.strip_prefix("env:").unwrap_or(name) {
        "PLUGIN_ROOT" | "CLAUDE_PLUGIN_ROOT" => Some("/plugin".to_owned()),
        "PLUGIN_DATA" | "CLAUDE_PLUGIN_DATA" => Some("/data".to_owned()),
        "workspace" | "CLAUDE_PROJECT_DIR" => Some("/workspace".to_owned()),
        name @ ("EMPTY" | UNSET) => default.or(lookup(name)),
        name if GRANTED.contains(&name) => lookup(name),
        _ => None,
    }
}

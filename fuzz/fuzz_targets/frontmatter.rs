//! The input is a Markdown file.

#![no_main]

use libfuzzer_sys::fuzz_target;
use toolcrib::fuzzing::Frontmatter;

fuzz_target!(|text: &str| {
    let lines = 1..=text.lines().count();
    let document = match Frontmatter::parse(text) {
        Ok(document) => document,
        Err((line, _)) => return assert!(lines.contains(&line), "an error at line {line}"),
    };
    assert!(text.trim_end().ends_with(document.body()));
    assert!(document.description().len() <= 3 * text.len());
    let Some(keys) = document.keys() else {
        return assert_eq!(document.body(), text.trim());
    };
    if let Err((line, _)) = document.value("tools") {
        assert!(lines.contains(&line), "an error at line {line}");
    }

    let longer = Frontmatter::parse(&format!("{text}\ntools: all\n---\n")).unwrap();
    assert_eq!(longer.keys(), Some(keys), "the body changed the frontmatter");

    // An agent's limit must not be lost to a mistake in the keys before it.
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    let closing = (0..lines.len()).filter(|&at| lines[at].trim_end() == "---").nth(1).unwrap();
    lines.insert(closing, "maxSteps: 7\n");
    if let Ok(limited) = Frontmatter::parse(&lines.concat())
        && let Ok(steps) = limited.value("maxSteps")
    {
        assert_eq!(steps, Some(7.into()));
    }
});

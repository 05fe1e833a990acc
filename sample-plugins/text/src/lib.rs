//! Search, replace, compare and measure text.

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Serialize;
use similar::TextDiff;
use toolcrib_sdk::{Error, Result, plugin, tool};
use unicode_segmentation::UnicodeSegmentation;

plugin! { tools: [search, replace, diff, stats] }

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Matches {
    /// How many matches there are, listed or not.
    total: usize,
    /// The first of them.
    matches: Vec<Match>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Match {
    /// The line where it starts, from 1.
    line: usize,
    /// The character in that line, from 1.
    column: usize,
    /// What matched.
    text: String,
    /// What each group of the pattern matched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Option<String>>,
}

/// Finds the matches of a regular expression, with their lines and columns.
#[tool(read, idempotent, auto_inherit)]
fn search(
    /// The text to search.
    text: &str,
    /// A regular expression, without look-around or back-references. `^` and `$` match at each line.
    pattern: &str,
    /// Whether `a` also matches `A`.
    #[default(false)]
    ignore_case: bool,
    /// The most matches to list.
    #[default(100)]
    limit: usize,
) -> Result<Matches> {
    let regex = compile(pattern, ignore_case)?;
    let (mut line, mut column, mut counted) = (1, 1, 0);
    let listed = regex.captures_iter(text).take(limit).map(|captures| {
        let whole = captures.get_match();
        for c in text[counted..whole.start()].chars() {
            (line, column) = if c == '\n' { (line + 1, 1) } else { (line, column + 1) };
        }
        counted = whole.start();
        let groups =
            captures.iter().skip(1).map(|group| Some(group?.as_str().to_owned())).collect();
        Match { line, column, text: whole.as_str().to_owned(), groups }
    });
    let matches: Vec<_> = listed.collect();
    let total = if matches.len() < limit { matches.len() } else { regex.find_iter(text).count() };
    Ok(Matches { total, matches })
}

/// Replaces the matches of a regular expression, and returns the new text.
#[tool(read, idempotent, auto_inherit)]
fn replace(
    /// The text to change.
    text: &str,
    /// A regular expression, without look-around or back-references. `^` and `$` match at each line.
    pattern: &str,
    /// What to put in. `${1}` and `${name}` stand for groups, and `$$` for a dollar sign.
    replacement: &str,
    /// Whether `a` also matches `A`.
    #[default(false)]
    ignore_case: bool,
) -> Result<String> {
    let regex = compile(pattern, ignore_case)?;
    check_groups(&regex, replacement)?;
    Ok(regex.replace_all(text, replacement).into_owned())
}

/// Compares two texts line by line, and returns a unified diff. It is empty if they are the same.
#[tool(read, idempotent, auto_inherit)]
fn diff(
    /// The text before.
    old: &str,
    /// The text after.
    new: &str,
    /// How many unchanged lines to show around each change.
    #[default(3)]
    context: u16,
) -> String {
    TextDiff::from_lines(old, new)
        .unified_diff()
        .context_radius(context.into())
        .header("old", "new")
        .to_string()
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
struct Stats {
    /// Lines, counting a last one that has no line break.
    lines: usize,
    /// Runs of characters between white space.
    words: usize,
    /// Characters as a reader sees them: an accented letter or an emoji is one.
    characters: usize,
    /// Bytes in UTF-8.
    bytes: usize,
}

/// Counts the lines, words, characters and bytes of a text.
#[tool(read, idempotent, auto_inherit)]
fn stats(
    /// The text to measure.
    text: &str,
) -> Stats {
    Stats {
        lines: text.lines().count(),
        words: text.split_whitespace().count(),
        characters: text.graphemes(true).count(),
        bytes: text.len(),
    }
}

fn compile(pattern: &str, ignore_case: bool) -> Result<Regex> {
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(ignore_case)
        .multi_line(true)
        .crlf(true)
        .build();
    regex.map_err(Error::invalid_arguments)
}

/// The regex crate puts in nothing for a group that does not exist, so `$5` or `$1st` would lose text.
fn check_groups(regex: &Regex, replacement: &str) -> Result<()> {
    for reference in replacement.split("$$").flat_map(|part| part.split('$').skip(1)) {
        let name = match reference.strip_prefix('{') {
            Some(braced) => braced.split_once('}').map_or("", |(name, _)| name),
            None => reference
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .next()
                .unwrap_or_default(),
        };
        let exists = match name.parse::<usize>() {
            Ok(number) => number < regex.captures_len(),
            Err(_) => name.is_empty() || regex.capture_names().any(|known| known == Some(name)),
        };
        if !exists {
            let cure = "Write `${1}` for a group that letters follow, and `$$` for a dollar sign";
            return Err(Error::invalid_arguments(format!(
                "the pattern has no group `{name}`. {cure}"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_counts_all_and_places_the_first() {
        let found = search("é a1\r\nb22 c3\r\n", r"[a-z](\d+)", false, 2).unwrap();
        let places: Vec<_> =
            found.matches.iter().map(|found| (found.line, found.column, &*found.text)).collect();
        assert_eq!((found.total, places), (3, vec![(1, 3, "a1"), (2, 1, "b22")]));
        assert_eq!(found.matches[1].groups, [Some("22".to_owned())]);
        assert_eq!(search("a\r\nA\r\n", "^a$", true, 9).unwrap().total, 2);
    }

    #[test]
    fn replace_fills_in_groups_and_refuses_missing_ones() {
        assert_eq!(replace("ab", "(a)(?<x>b)", "$x${1}st $$5 $", false).unwrap(), "bast $5 $");
        for replacement in ["$5", "$1st", "${y}"] {
            assert!(matches!(
                replace("ab", "(a)", replacement, false),
                Err(Error::InvalidArguments(_))
            ));
        }
    }

    #[test]
    fn diff_is_unified() {
        assert_eq!(diff("a\nb\n", "a\nc\n", 3), "--- old\n+++ new\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n");
        assert_eq!(diff("same", "same", 3), "");
    }

    #[test]
    fn stats_count_what_a_reader_sees() {
        assert_eq!(
            stats("cafe\u{301} au\nlait"),
            Stats { lines: 2, words: 3, characters: 12, bytes: 14 }
        );
    }
}

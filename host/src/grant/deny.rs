//! The patterns of a plugin's `deny` list.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::folded::{Folded, fold, fold_path};

/// A glob that blocks access to the paths it matches and to everything under them.
///
/// `*.sqlite` and `secrets/**` match at any depth. A pattern that starts with `./`, `../`, `/`,
/// `~/` or `${workspace}/` is anchored at that folder.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct DenyPattern {
    text: String,
    /// The leading folders of an anchored pattern, up to its first wildcard. Empty if it is not
    /// anchored.
    start: String,
    /// The rest of the pattern after `start`, if there is any.
    glob: Option<GlobMatcher>,
}

/// Text that is not a [`DenyPattern`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "`{0}` is not a pattern for `deny`: {1}. Write it like \"secrets/**\", \"*.sqlite\" or \"./notes/private\""
)]
pub struct DenyError(String, String);

/// A pattern and the resolved folders that it is anchored at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deny {
    pattern: DenyPattern,
    starts: Vec<Folded>,
}

impl DenyPattern {
    /// The pattern as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The folder that the pattern is anchored at, as written. `None` if it matches at any depth.
    pub(crate) fn start(&self) -> Option<&str> {
        Some(self.start.as_str()).filter(|start| !start.is_empty())
    }

    pub(crate) fn from<'a>(&self, starts: impl IntoIterator<Item = &'a Path>) -> Deny {
        Deny { pattern: self.clone(), starts: starts.into_iter().map(fold_path).collect() }
    }
}

impl Deny {
    pub fn pattern(&self) -> &DenyPattern {
        &self.pattern
    }

    /// Whether the pattern matches the whole folded path `names`.
    pub(super) fn matches(&self, names: &[String]) -> bool {
        let mut below = self.starts.iter().filter_map(|start| names.strip_prefix(&start[..]));
        below.any(|below| match &self.pattern.glob {
            Some(glob) => {
                let path = below.join("/");
                !below.is_empty()
                    && (glob.is_match(&path)
                        || (!path.is_ascii() && glob.is_match(one_byte_per_char(&path))))
            }
            None => below.is_empty(),
        })
    }
}

/// globset's `?` matches a single byte, so this replaces each non-ASCII character with one byte.
fn one_byte_per_char(path: &str) -> String {
    path.nfc().map(|c| if c.is_ascii() { c } else { '\0' }).collect()
}

impl TryFrom<String> for DenyPattern {
    type Error = DenyError;

    fn try_from(text: String) -> Result<Self, DenyError> {
        let refuse = |why: &str| DenyError(text.clone(), why.to_owned());
        let spelled = text.trim().replace('\\', "/");
        // Everything under a match is denied anyway, so `a/**` is the same as `a`.
        let parts: Vec<_> =
            spelled.trim_end_matches('/').trim_end_matches("/**").split('/').collect();
        let is_path = matches!(parts[0], "" | "." | ".." | "~" | "${workspace}")
            || Path::new(&spelled).is_absolute();
        let is_plain = |part: &&&str| !part.contains(['*', '?', '[', '{']);
        let leading = if is_path { 1 + parts[1..].iter().take_while(is_plain).count() } else { 0 };
        let (start, rest) = parts.split_at(leading);
        let rest: Vec<_> = rest.iter().copied().filter(|part| !matches!(*part, "" | ".")).collect();
        if matches!(parts[..], [""] | ["."]) {
            return Err(refuse("it names nothing in a folder"));
        } else if spelled.starts_with('!') {
            return Err(refuse("there is no `!`, since naming a path in `allow` opens it"));
        } else if rest.iter().any(|part| *part == ".." || part.contains("${")) {
            return Err(refuse("`..` and ${workspace} can stand only at its start"));
        }
        let glob = fold(&rest.join("/"));
        let mut in_classes = glob.split('[').skip(1).filter_map(|class| class.split(']').next());
        if in_classes.any(|class| !class.is_ascii()) {
            return Err(refuse("`[…]` takes only ASCII letters, so use `{…}` for others"));
        } else if glob.split(['{', ',']).skip(1).any(|choice| choice.starts_with(['/', '~']))
            || ["{./", ",./", "{../", ",../"].iter().any(|start| spelled.contains(start))
        {
            return Err(refuse("a choice in `{…}` cannot be a path, so give each its own pattern"));
        }
        let glob = match is_path {
            _ if glob.is_empty() => None,
            true => Some(glob),
            false => Some(format!("**/{glob}")),
        };
        let glob = glob.map(|glob| GlobBuilder::new(&glob).literal_separator(true).build());
        let glob = glob.transpose().map_err(|error| refuse(&error.kind().to_string()))?;
        Ok(Self {
            text: text.clone(),
            start: start.iter().map(|part| format!("{part}/")).collect(),
            glob: glob.map(|glob| glob.compile_matcher()),
        })
    }
}

impl PartialEq for DenyPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for DenyPattern {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_at_any_depth_unless_it_is_a_path() {
        for (text, path, expected) in [
            ("secrets/**", "/p/secrets", true),
            ("secrets/**", "/p/x/SECRETS", true),
            ("plan-?.txt", "/p/plan-é.txt", true),
            ("plan-?.txt", "/p/plan-éa.txt", false),
            ("secrets/", "/p/secrets", true),
            ("secrets\\*.txt", "/p/secrets/a.TXT", true),
            ("*.{db,sqlite}", "/p/x/.a.sqlite", true),
            ("*.db", "/p/a.dbx", false),
            ("Clés/*", "/p/cle\u{301}s/a", true),
            ("./*.log", "/p/a.log", true),
            ("./*.log", "/p/x/a.log", false),
            ("./**/a", "/p/x/y/a", true),
        ] {
            let pattern = DenyPattern::try_from(text.to_owned()).unwrap();
            let start = Path::new(if pattern.start().is_some() { "/p" } else { "" });
            let matches = pattern.from([start]).matches(&fold_path(Path::new(path)));
            assert_eq!(matches, expected, "{text} {path}");
        }
        for text in ["", "/", "./**", "!a", "a/../b", "a[", "[é]", "{./a,./b}", "${HOME}/a"] {
            assert!(DenyPattern::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}

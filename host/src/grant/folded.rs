//! Path folding: normalizes away every spelling difference that some file system ignores, such as
//! case.

use std::path::{Component, Path};

use unicode_normalization::UnicodeNormalization;

/// The components of a path, each normalized by [`fold`].
pub type Folded = Vec<String>;

pub fn fold_path(path: &Path) -> Folded {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
    names.map(|name| fold_name(&name.as_os_str().to_string_lossy())).collect()
}

fn fold_name(mut name: &str) -> String {
    if cfg!(windows) {
        // NTFS reads `.env::$DATA` and `.env. ` as `.env`.
        name = name.split(':').next().unwrap_or(name).trim_end_matches(['.', ' ']);
    }
    fold(name)
}

/// Folds letter case and composed accents, and drops the invisible characters that HFS+ skips.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let is_skipped = |&c: &char| matches!(u32::from(c), 0x200c..=0x200f | 0x202a..=0x202e | 0x206a..=0x206f | 0xfeff);
    // The round trip through upper case turns `ß` into `ss` and `ﬁ` into `fi`, as APFS does.
    let letters = text.chars().filter(|c| !is_skipped(c)).flat_map(char::to_lowercase);
    letters.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_a_file_system_confuses_fold_alike() {
        for (one, other) in [
            (".ENV", ".env"),
            (".ßh", ".ssh"),
            (".ẞh", ".ssh"),
            ("con\u{fb01}g", "config"),
            ("a.\u{212a}ey", "a.key"),
            (".g\u{200c}it", ".git"),
            ("cl\u{c9}s", "cle\u{301}s"),
        ] {
            assert_eq!(fold(one), fold(other), "{one}");
        }
        assert_ne!(fold("clés"), fold("cles"));
    }
}

//! Commands, URLs and other text from a config, with whatever may be a key left out.

use url::Url;

use super::{Piece, pieces};

/// Stands for what is left out.
pub const HIDDEN: &str = "…";

/// The longest run of letters that is taken for a word, and of letters and digits mixed.
const LONGEST_WORD: usize = 20;
const LONGEST_MIXED: usize = 7;

/// A command means nothing without its arguments, so those that are plain words are shown.
pub fn arguments<'a>(all: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let show = |(text, is_a_key): (&str, bool)| match text.split_once('=') {
        _ if is_a_key => variables(text),
        Some((flag, value)) if flag.starts_with('-') => {
            format!("{}={}", word(flag), variables(value))
        }
        _ if text.contains(' ') => command(text),
        _ => word(text),
    };
    with_keys_marked(all).map(show).collect()
}

/// The same for a whole command line.
pub fn command(line: &str) -> String {
    arguments(line.split(' ')).join(" ")
}

/// The values among a command's arguments whose flags say that they are keys.
pub fn keys_in<'a>(all: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    with_keys_marked(all).filter_map(|(text, is_a_key)| match text.split_once('=') {
        _ if is_a_key => Some(text),
        joined => joined.filter(|(flag, _)| takes_a_key(flag)).map(|(_, value)| value),
    })
}

fn with_keys_marked<'a>(
    all: impl IntoIterator<Item = &'a str>,
) -> impl Iterator<Item = (&'a str, bool)> {
    all.into_iter().scan("", |before, text| {
        let flag = std::mem::replace(before, text);
        Some((text, takes_a_key(flag) && !flag.contains('=') && !text.starts_with("--")))
    })
}

fn takes_a_key(flag: &str) -> bool {
    let marks = ["auth", "cred", "header", "key", "pass", "secret", "token"];
    ["-H", "-k", "--pat", "Bearer"].contains(&flag)
        || (flag.starts_with('-') && marks.iter().any(|mark| flag.to_lowercase().contains(mark)))
}

/// A name or a path as it is, a URL by its server, and anything else by its variables.
pub fn word(text: &str) -> String {
    let is_word = |run: &str| {
        // A name may end in one digit, as `context7` does.
        let is_mixed = run.chars().rev().skip(1).any(|c| c.is_ascii_digit());
        run.len() <= if is_mixed { LONGEST_MIXED } else { LONGEST_WORD }
            && run.chars().all(char::is_alphanumeric)
    };
    let is_plain = |piece| match piece {
        Piece::Text(text) => {
            text.replace("==", "@").split(['-', '_', '.', '/', '\\', '@', '~']).all(is_word)
        }
        Piece::Variable { default, .. } => default.is_none(),
    };
    match pieces(text).into_iter().all(is_plain) {
        true => text.to_owned(),
        false => address(text).unwrap_or_else(|| variables(text)),
    }
}

/// A URL without its user, path and query.
pub fn address(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let server = format!("{}://{}{port}", url.scheme(), url.host_str()?);
    Some(if text.trim_end_matches('/') == server {
        server
    } else {
        format!("{server}/{}", variables(text))
    })
}

/// The variables in a text, which decide what the config can take from the environment.
pub fn variables(text: &str) -> String {
    let spell = |piece| match piece {
        Piece::Text("") => String::new(),
        Piece::Text(_) => HIDDEN.to_owned(),
        Piece::Variable { name, default: None } => format!("${{{name}}}"),
        Piece::Variable { name, .. } => format!("${{{name}:-{HIDDEN}}}"),
    };
    pieces(text).into_iter().map(spell).collect()
}

/// serde quotes a string that has the wrong type, and that string may be a key.
pub fn without_value(message: &str) -> String {
    let parts = message.split_once("invalid type: string");
    match parts.and_then(|(before, rest)| Some((before, rest.rsplit_once(", expected")?.1))) {
        Some((before, expected)) => format!("{before}invalid type: string, expected{expected}"),
        None => message.to_owned(),
    }
}

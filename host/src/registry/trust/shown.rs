//! Shows a config's keys and values to someone who is asked to trust them. The text also reaches
//! MCP clients and logs, so a value is left out unless its key is known to hold no secret.

use serde_json::json;
use toml::Value;
use url::Url;

use crate::{
    grant::quoted,
    plugin::{Piece, pieces},
    tool::names::config_table,
};

/// Stands for what is left out.
pub const HIDDEN: &str = "…";

/// The longest run of letters that is taken for a word, and of letters and digits mixed.
const LONGEST_WORD: usize = 24;
const LONGEST_MIXED: usize = 7;

/// Such as `[plugin.files] allow.read`.
pub fn key(key: &[&str]) -> String {
    let dotted = |names: &[&str]| {
        let is_bare =
            |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let spell = |&name: &&str| if is_bare(name) { name.to_owned() } else { quoted(name) };
        names.iter().map(spell).collect::<Vec<_>>().join(".")
    };
    match key {
        [group @ ("plugin" | "mcp" | "model"), name, rest @ ..] => {
            format!("{} {}", config_table(group, name), dotted(rest))
        }
        [table, rest @ ..] if !rest.is_empty() => format!("[{table}] {}", dotted(rest)),
        _ => dotted(key),
    }
}

pub fn value(key: &[&str], value: &Value) -> String {
    match (key, value) {
        (["mcp", _, "args"], Value::Array(items)) => json!(arguments(items)).to_string(),
        (["mcp" | "model", _, "url"] | ["http", "database"], Value::String(text)) => {
            quoted(word(text))
        }
        (["plugin", _, "settings", _], Value::String(text)) => {
            quoted(address(text).unwrap_or(HIDDEN.to_owned()))
        }
        (["plugin", _, "settings", _], Value::Boolean(_) | Value::Integer(0..=9999)) => {
            value.to_string()
        }
        _ if is_public(key) => json!(value).to_string(),
        (_, Value::String(text)) => quoted(variables(text)),
        _ => quoted(HIDDEN),
    }
}

fn is_public(key: &[&str]) -> bool {
    match key {
        ["audit" | "plugins"] | ["limits" | "run", _] => true,
        ["http", name] => {
            name.starts_with("max_")
                || ["tokens", "hosts", "trusted_proxies", "sticky"].contains(name)
        }
        ["model", _, "api" | "name" | "key_env" | "tools"] => true,
        ["mcp", _, "type" | "command" | "cwd"] => true,
        [
            "plugin",
            _,
            "tools" | "skills" | "commands" | "agents" | "mcp" | "isolation" | "deny",
        ] => true,
        ["plugin", _, "allow" | "secrets", _] => true,
        ["plugin" | "mcp", _, "only" | "except" | "users" | "prefix"] => true,
        ["plugin" | "mcp", _, "rename" | "descriptions" | "effects" | "limits", _] => true,
        _ => false,
    }
}

/// A command means nothing without its arguments, so those that are plain words are shown.
fn arguments(items: &[Value]) -> Vec<String> {
    let takes_a_secret = |flag: &str| {
        let marks = ["auth", "cred", "header", "key", "pass", "secret", "token"];
        ["-H", "-k", "-p", "-t"].contains(&flag)
            || (flag.starts_with('-')
                && marks.iter().any(|mark| flag.to_lowercase().contains(mark)))
    };
    let texts = items.iter().map(|item| item.as_str().unwrap_or_default());
    let shown = texts.clone().zip([""].into_iter().chain(texts)).map(|(text, before)| {
        match text.split_once('=') {
            _ if takes_a_secret(before) && !before.contains('=') => variables(text),
            Some((flag, value)) if flag.starts_with('-') => {
                format!("{}={}", word(flag), variables(value))
            }
            _ => word(text),
        }
    });
    shown.collect()
}

/// A name or a path as it is, a URL by its server, and anything else by its variables.
fn word(text: &str) -> String {
    let is_word = |run: &str| {
        let is_mixed = run.contains(|c: char| c.is_ascii_digit());
        run.len() <= if is_mixed { LONGEST_MIXED } else { LONGEST_WORD }
            && run.chars().all(char::is_alphanumeric)
    };
    let is_plain = text.split(['-', '_', '.', '/', '\\', '@', '~']).all(is_word);
    if is_plain { text.to_owned() } else { address(text).unwrap_or_else(|| variables(text)) }
}

/// A URL without its user, path and query.
fn address(text: &str) -> Option<String> {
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
fn variables(text: &str) -> String {
    let spell = |piece| match piece {
        Piece::Text("") => String::new(),
        Piece::Text(_) => HIDDEN.to_owned(),
        Piece::Variable { name, default: None } => format!("${{{name}}}"),
        Piece::Variable { name, .. } => format!("${{{name}:-{HIDDEN}}}"),
    };
    pieces(text).into_iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_shows_what_it_does_and_no_secret() {
        for (key, written, expected) in [
            ("mcp.s.env.KEY", "'hunter2'", r#""…""#),
            ("mcp.s.headers.A", "'Bearer ${T}${U:-hunter2}'", r#""…${T}${U:-…}""#),
            (
                "mcp.s.url",
                "'https://me:hunter2@a.test:81/hunter2?k=${K}'",
                r#""https://a.test:81/…${K}""#,
            ),
            (
                "mcp.s.args",
                "['-y', '@acme/notes@1.2', '--api-key', 'hunter2']",
                r#"["-y","@acme/notes@1.2","--api-key","…"]"#,
            ),
            ("mcp.s.args", "['--k=hunter2', 'K=hunter2', 'sk-a1b2c3d4e5']", r#"["--k=…","…","…"]"#),
            ("http.database", "'postgres://me:hunter2@db/a'", r#""postgres://db/…""#),
            ("http.database", "'threads.db'", r#""threads.db""#),
            ("plugin.p.settings.key", "'hunter2'", r#""…""#),
            ("plugin.p.settings.url", "'https://a.test'", r#""https://a.test""#),
            ("mcp.s.future_key", "'hunter2'", r#""…""#),
        ] {
            let key: Vec<_> = key.split('.').collect();
            assert_eq!(value(&key, &written.parse().unwrap()), expected);
        }
    }
}

//! A config's keys in a comparable form, to tell whether it allows more than the trusted version.
//!
//! This reads the TOML text, not the typed `Config`, so a newly added key needs trust by default
//! until it gets a more lenient rule here.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::{limit::Limit, shown};
use crate::{grant::quoted, project::Project};

type Key = Vec<String>;

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(Key, Term)>", into = "Vec<(Key, Term)>")]
pub(crate) struct Privileges {
    privileges: BTreeMap<Key, Term>,
    /// The text to show the user, by key and grant digest (empty for other terms). Not stored.
    lines: BTreeMap<(Key, String), String>,
}

/// Values that may be secret are kept as digests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Term {
    /// Any change needs trust, even taking the key out.
    Exactly(String),
    /// A list of grants. Adding one needs trust.
    Grants(BTreeSet<String>),
    /// A limit, which needs trust to be raised.
    AtMost(u64),
    /// An allowlist. Adding an entry needs trust.
    Only(BTreeSet<String>),
    /// A denylist. Removing an entry needs trust.
    Except(BTreeSet<String>),
}

impl Privileges {
    /// `outside` has a line for each path by which the project would reach outside its folder.
    pub fn of(project: &Project, outside: Vec<String>) -> Self {
        let mut privileges = Self::default();
        // The config was made from this text, so it parses.
        for (name, value) in project.config.text().parse::<Table>().unwrap_or_default() {
            privileges.add(project, &[&name], &value);
        }
        privileges.add_grants(&["outside"], outside.into_iter().map(|line| (digest(&line), line)));
        privileges
    }

    fn add(&mut self, project: &Project, key: &[&str], value: &Value) {
        let names = |items: &[Value]| items.iter().map(text_of).collect();
        let term = match (key, value) {
            (["plugin", _, "secrets", _], _) => {
                return self.add_grants(key, [digest_and_line(project, key, value)]);
            }
            (["plugin", _, "settings", _], _) => None,
            (_, Value::Table(table)) => {
                return table
                    .iter()
                    .for_each(|(name, value)| self.add(project, &[key, &[name]].concat(), value));
            }
            (
                ["plugin", _, "allow", _] | ["http", "hosts" | "trusted_proxies"],
                Value::Array(items),
            ) => {
                let alone =
                    |item: &Value| digest_and_line(project, key, &Value::Array(vec![item.clone()]));
                return self.add_grants(key, items.iter().map(alone));
            }
            (["plugins"], Value::Array(entries)) => Some(self.add_entries(project, entries)),
            (["plugin" | "mcp", _, "only" | "users"], Value::Array(items)) => {
                Some(Term::Only(names(items)))
            }
            (["plugin" | "mcp", _, "except" | "deny"], Value::Array(items)) => {
                Some(Term::Except(names(items)))
            }
            (["plugin", _, "tools" | "skills" | "commands" | "agents" | "mcp"], switch) => {
                match switch {
                    Value::Boolean(true) => return,
                    switch => Some(Term::Only(
                        switch.as_array().map(|items| names(items)).unwrap_or_default(),
                    )),
                }
            }
            (["mcp", _, "disabled"], Value::Boolean(true)) => Some(Term::Only(BTreeSet::new())),
            (["mcp", _, "disabled"], Value::Boolean(false)) | (["audit"], Value::Boolean(true)) => {
                return;
            }
            _ => Limit::of(key).and_then(|limit| (limit.parse)(&text_of(value))).map(Term::AtMost),
        };
        let (digest, line) = digest_and_line(project, key, value);
        self.lines.insert((owned(key), String::new()), line);
        self.privileges.insert(owned(key), term.unwrap_or(Term::Exactly(digest)));
    }

    /// Switches in a `plugins` entry are treated as if they were set in `[plugin.NAME]`.
    fn add_entries(&mut self, project: &Project, entries: &[Value]) -> Term {
        let names = entries.iter().map(|entry| {
            let name = text_of(entry.get("name").unwrap_or(entry));
            for (part, switch) in
                entry.as_table().into_iter().flatten().filter(|(key, _)| *key != "name")
            {
                self.add(project, &["plugin", &name, part], switch);
            }
            name
        });
        Term::Only(names.collect())
    }

    fn add_grants(&mut self, key: &[&str], items: impl IntoIterator<Item = (String, String)>) {
        let mut digests = BTreeSet::new();
        for (digest, line) in items {
            self.lines.insert((owned(key), digest.clone()), line);
            digests.insert(digest);
        }
        self.privileges.extend((!digests.is_empty()).then(|| (owned(key), Term::Grants(digests))));
    }

    pub fn is_empty(&self) -> bool {
        self.privileges.is_empty()
    }

    /// A line for each thing that these privileges allow and `trusted` does not.
    pub fn not_covered_by(&self, trusted: &Self) -> Vec<String> {
        let keys: BTreeSet<_> = self.privileges.keys().chain(trusted.privileges.keys()).collect();
        let (none, mut lines) = (BTreeSet::new(), Vec::new());
        for key in keys.into_iter().filter(|key| !self.is_in_removed_table(trusted, key)) {
            let line = |item: &str| self.lines.get(&(key.clone(), item.to_owned())).cloned();
            let is_within = match (self.privileges.get(key), trusted.privileges.get(key)) {
                (Some(Term::Grants(now)), before) => {
                    let before =
                        if let Some(Term::Grants(before)) = before { before } else { &none };
                    lines.extend(now.difference(before).filter_map(|item| line(item)));
                    true
                }
                (Some(Term::AtMost(_)) | None, Some(Term::AtMost(_)) | None) => {
                    self.limit(key) <= trusted.limit(key)
                }
                (None, Some(Term::Grants(_))) | (Some(Term::Only(_) | Term::Except(_)), None) => {
                    true
                }
                (Some(Term::Only(now)), Some(Term::Only(before))) => now.is_subset(before),
                (Some(Term::Except(now)), Some(Term::Except(before))) => now.is_superset(before),
                (None, Some(Term::Except(before))) => before.is_empty(),
                (now, before) => now == before,
            };
            if !is_within {
                lines.push(
                    line("").unwrap_or_else(|| format!("{} is gone", shown::key(&borrowed(key)))),
                );
            }
        }
        lines
    }

    /// Whether `key` was in a table that granted rights and has been removed entirely. Its
    /// restrictions no longer matter, since its grants are gone too.
    fn is_in_removed_table(&self, trusted: &Self, key: &Key) -> bool {
        let grants_rights = |term: &Term| matches!(term, Term::Exactly(_) | Term::Grants(_));
        matches!(borrowed(key)[..], ["plugin" | "mcp" | "model", _, ..])
            && self.under(&key[..2]).next().is_none()
            && trusted.under(&key[..2]).any(grants_rights)
    }

    fn under(&self, table: &[String]) -> impl Iterator<Item = &Term> {
        let from = self.privileges.range(table.to_vec()..);
        from.take_while(move |(key, _)| key.starts_with(table)).map(|(_, term)| term)
    }

    /// The limit that is in force: the key's own, or else the host's, or else the default.
    fn limit(&self, key: &Key) -> Option<u64> {
        let set = |key: &[String]| match self.privileges.get(key)? {
            Term::AtMost(value) => Some(*value),
            _ => None,
        };
        let host_limit = || set(key.get(2..)?);
        set(key).or_else(host_limit).or_else(|| Some(Limit::of(&borrowed(key))?.default))
    }
}

/// The digest of a key's value, and the line to show the user. For a path, both include its symlink
/// target.
fn digest_and_line(project: &Project, key: &[&str], value: &Value) -> (String, String) {
    let path = match key {
        ["audit"] | ["http", "tokens" | "database"] => value.as_str(),
        ["plugin", _, "allow", "read" | "write"] => value.get(0).and_then(Value::as_str),
        _ => None,
    };
    let path = path.map(|path| path.trim_start_matches("sqlite://").trim_start_matches("sqlite:"));
    let link_redirect = path
        .filter(|path| !path.contains("://"))
        .and_then(|path| project.link_redirect(path.as_ref()));
    let link_redirect =
        link_redirect.map(|(_, end)| format!(", which leads to {}", quoted(end.display())));
    let link_redirect = link_redirect.unwrap_or_default();
    let line = format!("{} = {}{link_redirect}", shown::key(key), shown::value(key, value));
    (digest(&format!("{value}{link_redirect}")), line)
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

/// A value's text, whether or not it was written in quotes.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        other => other.to_string(),
    }
}

fn owned(key: &[&str]) -> Key {
    key.iter().map(|&name| name.to_owned()).collect()
}

fn borrowed(key: &Key) -> Vec<&str> {
    key.iter().map(String::as_str).collect()
}

impl From<Vec<(Key, Term)>> for Privileges {
    fn from(privileges: Vec<(Key, Term)>) -> Self {
        Self { privileges: privileges.into_iter().collect(), lines: BTreeMap::new() }
    }
}

impl From<Privileges> for Vec<(Key, Term)> {
    fn from(privileges: Privileges) -> Self {
        privileges.privileges.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn not_covered_by(trusted: &str, now: &str) -> String {
        let privileges = |text| {
            Privileges::of(
                &Project::default().with_config(Config::parse(text).unwrap()),
                Vec::new(),
            )
        };
        let stored = serde_json::to_string(&privileges(trusted)).unwrap();
        privileges(now).not_covered_by(&serde_json::from_str(&stored).unwrap()).join("; ")
    }

    #[test]
    fn restrictions_need_no_trust() {
        for config in [
            "audit = true\nplugins = ['a', { name = 'b', mcp = false }]",
            "limits = { fuel = 1e9, timeout = '30s', memory = '1MiB', concurrency = 2 }",
            "run = { max_tool_calls = 5, tool_timeout = '1m' }",
            "[plugin.a]\nonly = ['x']\nexcept = ['y']\ndeny = ['*.db']\nusers = ['ada']\nskills = false",
            "[plugin.a]\nlimits.output = 1024\nallow.read = []",
        ] {
            assert_eq!(not_covered_by("", config), "", "{config}");
        }
    }

    #[test]
    fn anything_else_needs_trust() {
        for (config, line) in [
            ("audit = false", "audit = false"),
            ("limits.fuel = 1e11", "[limits] fuel = 100000000000.0"),
            ("limits.queue = 2000", "[limits] queue = 2000"),
            ("plugin.a.limits.memory = '1GiB'", "[plugin.a] limits.memory = \"1GiB\""),
            ("run.max_depth = 4", "[run] max_depth = 4"),
            ("run.auto_inherit = true", "[run] auto_inherit = true"),
            ("http.max_connections = 9999", "[http] max_connections = 9999"),
            ("plugin.a.rename.x = 'b.y'", "[plugin.a] rename.x = \"b.y\""),
            ("plugin.a.settings.x = {}", "[plugin.a] settings.x = \"…\""),
            ("plugin.a.isolation = 'caller'", "[plugin.a] isolation = \"caller\""),
            // serde also reads a table from a list of its values.
            ("plugin.a.allow = [['docs']]", "[plugin.a] allow = \"…\""),
        ] {
            assert_eq!(not_covered_by("", config), line);
        }
    }

    #[test]
    fn a_trusted_config_may_be_tightened_and_not_loosened() {
        let table = "[plugin.a]\nallow.env = ['A', 'B']\n";
        for (before, now, line) in [
            ("deny = ['a']", "deny = ['a', 'b']", ""),
            ("deny = ['a', 'b']", "deny = ['a']", "[plugin.a] deny = [\"a\"]"),
            ("except = ['a']", "", "[plugin.a] except is gone"),
            ("users = ['a', 'b']", "users = ['a']", ""),
            ("users = ['a']", "users = ['a', 'b']", "[plugin.a] users = [\"a\",\"b\"]"),
            ("users = ['a']", "", "[plugin.a] users is gone"),
            ("mcp = false", "mcp = true", "[plugin.a] mcp is gone"),
            ("mcp = ['a']", "mcp = false", ""),
            ("settings.safe = true", "", "[plugin.a] settings.safe is gone"),
            ("limits.timeout = '1h'", "limits.timeout = '2m'", ""),
            ("limits.timeout = '1h'", "", ""),
            ("limits.timeout = '1s'", "", "[plugin.a] limits.timeout is gone"),
            (
                "[limits]\nfuel = 5",
                "limits.fuel = 6\n[limits]\nfuel = 5",
                "[plugin.a] limits.fuel = 6",
            ),
            ("allow.net = ['a.test']", "", ""),
        ] {
            assert_eq!(
                not_covered_by(&format!("{table}{before}"), &format!("{table}{now}")),
                line,
                "{now}"
            );
        }
        assert_eq!(
            not_covered_by(table, "plugin.a.allow.env = ['B', 'C']"),
            "[plugin.a] allow.env = [\"C\"]"
        );
        assert_eq!(not_covered_by(&format!("{table}deny = ['a']\n[mcp.b]\ncommand = 'b'"), ""), "");
        assert_eq!(not_covered_by("plugin.a.users = ['a']", ""), "[plugin.a] users is gone");
    }
}

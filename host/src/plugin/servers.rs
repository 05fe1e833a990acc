//! MCP servers, as plugins and users declare them.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value, json};

use super::{
    Fault, Manifest, Reader, manifest::one_or_many, masked, reader::Inside, switches::Chooser,
};
use crate::grant::{Sensitive, quoted};

/// Keys that do not change how a server is reached.
const HARMLESS: [&str; 9] = [
    "description",
    "name",
    "title",
    "note",
    "comment",
    "icons",
    "timeout",
    "alwaysAllow",
    "autoApprove",
];

/// How to reach an MCP server, with its variables still in it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "an object")]
#[non_exhaustive]
pub struct Declaration {
    /// `stdio` or `http`. Without it, `command` or `url` decides.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    #[serde(deserialize_with = "words")]
    pub args: Sensitive<Vec<String>>,
    /// Variables to set for it.
    #[serde(deserialize_with = "named_words")]
    pub env: Sensitive<BTreeMap<String, String>>,
    /// The folder to start it in.
    pub cwd: Option<String>,
    /// Where it listens.
    pub url: Option<Sensitive<String>>,
    /// Headers to send it.
    #[serde(deserialize_with = "named_words")]
    pub headers: Sensitive<BTreeMap<String, String>>,
    /// Whether it is never to be started.
    pub disabled: bool,
    /// Every other key.
    #[serde(flatten)]
    pub other: Sensitive<Map<String, Value>>,
}

/// A declaration, and where it stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeclaredServer {
    /// Its name within the plugin.
    pub name: String,
    /// How to reach it.
    pub declaration: Declaration,
    /// The file that declares it.
    pub file: Option<PathBuf>,
    /// The line there.
    pub line: Option<usize>,
}

/// The way to a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport<'a> {
    /// A process with this command.
    Stdio(&'a str),
    /// Streamable HTTP at this URL.
    Http(&'a str),
    /// None yet: its URL is empty.
    NotConfigured,
    /// One of this name, which Toolcrib does not speak.
    Other(&'a str),
}

impl Declaration {
    /// The names of the variables in its text.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let texts = [&self.command, &self.cwd]
            .into_iter()
            .flatten()
            .chain(self.url.as_deref())
            .chain(&*self.args);
        let texts = texts.chain(self.env.values()).chain(self.headers.values());
        texts.flat_map(|text| pieces(text)).filter_map(|piece| match piece {
            Piece::Variable { name, .. } => Some(name),
            Piece::Text(_) => None,
        })
    }

    /// A digest of all that it says.
    pub(crate) fn digest(&self) -> blake3::Hash {
        let Self { kind, command, args, env, cwd, url, headers, disabled, other } = self;
        let all = json!([
            kind,
            command,
            **args,
            **env,
            cwd,
            url.as_deref(),
            **headers,
            disabled,
            **other
        ]);
        blake3::hash(all.to_string().as_bytes())
    }

    /// The values that may be keys and are written out, not taken from a variable.
    pub(crate) fn literals(&self) -> impl Iterator<Item = &str> {
        let values = self.env.values().chain(self.headers.values()).map(String::as_str);
        values
            .chain(masked::keys_in(self.args.iter().map(String::as_str)))
            .filter(|value| !value.contains("${"))
    }

    /// The way to the server, or what is wrong with the declaration.
    pub fn transport(&self) -> Result<Transport<'_>, &'static str> {
        let command = self.command.as_deref().filter(|command| !command.is_empty());
        match (self.kind.as_deref(), command, self.url.as_deref().map(String::as_str)) {
            (_, None, Some("")) => Ok(Transport::NotConfigured),
            (_, Some(_), Some(url)) if !url.is_empty() => Err("has both a `command` and a `url`"),
            (None | Some("stdio" | "local"), Some(command), _) => Ok(Transport::Stdio(command)),
            (None | Some("http" | "streamable-http" | "streamableHttp"), None, Some(url)) => {
                Ok(Transport::Http(url))
            }
            (None, ..) => Err("has neither a `command` nor a `url`"),
            (Some("stdio" | "local"), ..) => Err("has no `command`"),
            (Some("http" | "streamable-http" | "streamableHttp"), ..) => Err("has no `url`"),
            (Some(other), ..) => Ok(Transport::Other(other)),
        }
    }

    /// The command and its arguments as `allow.exec` spells them.
    pub fn command_line(&self) -> String {
        let spell = |word: &String| {
            let is_plain = !word.is_empty()
                && !word.contains(|c: char| c.is_whitespace() || c.is_control() || c == '"');
            if is_plain { word.clone() } else { quoted(word) }
        };
        self.command.iter().chain(&*self.args).map(spell).collect::<Vec<_>>().join(" ")
    }

    /// The keys that Toolcrib does not honour, and that may change how the server is reached.
    pub fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        let is_harmless = |key: &str, value: &Value| {
            HARMLESS.contains(&key)
                || key.starts_with(['_', '$'])
                || value.is_null()
                || (key == "tools" && one_or_many(value) == ["*"])
        };
        self.other
            .iter()
            .filter(move |(key, value)| !is_harmless(key, value))
            .map(|(key, _)| key.as_str())
    }
}

/// A piece of a declaration's text.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// `${name}` or `${name:-default}`.
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
}

pub fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, (inside, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        pieces.extend([
            Piece::Text(before),
            Piece::Variable { name: name.strip_prefix("env:").unwrap_or(name), default },
        ]);
        text = after;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// People write a port or a flag without quotes.
struct Word(String);

impl<'de> Deserialize<'de> for Word {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Sensitive<Vec<String>>, D::Error> {
    Ok(Option::<Vec<Word>>::deserialize(deserializer)?
        .into_iter()
        .flatten()
        .map(|word| word.0)
        .collect::<Vec<_>>()
        .into())
}

fn named_words<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Sensitive<BTreeMap<String, String>>, D::Error> {
    Ok(Option::<BTreeMap<String, Word>>::deserialize(deserializer)?
        .into_iter()
        .flatten()
        .map(|(name, word)| (name, word.0))
        .collect::<BTreeMap<_, _>>()
        .into())
}

impl Reader<'_> {
    pub(super) fn servers(
        &mut self,
        manifest: &Manifest,
        chooser: &mut Chooser,
    ) -> Vec<DeclaredServer> {
        let mut files: Vec<Inside> =
            [".mcp.json", "mcp.json"].iter().filter_map(|name| self.find(name)).collect();
        let mut maps = Vec::new();
        if let Some((declared, file)) = manifest
            .keys
            .get("mcpServers")
            .filter(|value| !value.is_null())
            .zip(manifest.file.as_ref())
        {
            for item in one_or_many(declared) {
                match item {
                    Value::String(path) => files.extend(self.find_declared(file, path)),
                    Value::Object(map) => maps.push((map.clone(), file.clone(), String::new())),
                    _ => self.report(
                        file,
                        None,
                        Fault::BadJson(
                            "`mcpServers` is not a path, a map of servers, or a list of those"
                                .to_owned(),
                        ),
                    ),
                }
            }
        }
        let mut seen = HashSet::new();
        for file in files.into_iter().filter(|file| seen.insert(file.real.clone())) {
            maps.extend(self.json(&file).map(|(map, text)| (map, file.path, text)));
        }

        let mut declared: Vec<(String, Value)> = Vec::new();
        let mut servers = Vec::new();
        for (map, file, text) in maps {
            for entry in unwrap(map)
                .into_iter()
                .filter(|(key, value)| value.is_object() || !key.starts_with(['$', '_']))
            {
                // A plugin made for several hosts says the same thing in several files.
                if !declared.contains(&entry) && chooser.keeps(&entry.0, &file) {
                    servers.extend(self.server(&entry, &file, &text, chooser));
                }
                declared.push(entry);
            }
        }
        servers
    }

    fn server(
        &mut self,
        (name, value): &(String, Value),
        file: &Path,
        text: &str,
        chooser: &mut Chooser,
    ) -> Option<DeclaredServer> {
        if value["disabled"] == true {
            chooser.turn_off(name);
            return None;
        }
        let line =
            text.lines().position(|line| line.contains(&quoted(name))).map(|index| index + 1);
        let checked = Declaration::deserialize(value)
            .map_err(|error| {
                format!("cannot be read: {}", masked::without_value(&error.to_string()))
            })
            .and_then(|declaration| {
                declaration.transport()?;
                if name.is_empty() || name.contains(char::is_control) {
                    Err("has no proper name".to_owned())
                } else {
                    Ok(declaration)
                }
            });
        let declaration = checked
            .map_err(|problem| self.report(file, line, Fault::BadServer(name.clone(), problem)))
            .ok()?;
        Some(DeclaredServer { name: name.clone(), declaration, file: Some(file.to_owned()), line })
    }
}

/// The servers of a file, whether or not it wraps them.
fn unwrap(mut map: Map<String, Value>) -> Map<String, Value> {
    for wrapper in ["mcpServers", "servers"] {
        if let Some(Value::Object(servers)) = map.get_mut(wrapper) {
            return std::mem::take(servers);
        }
    }
    map
}

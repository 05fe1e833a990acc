//! The text of a config, kept so that problems can point into it.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::{grant::Sensitive, plugin::masked::without_value};

const MAX_BYTES: u64 = 1 << 20;

/// A config that cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file is missing, unreadable or not UTF-8.
    #[error("cannot read this config: {cause}. It has to be a TOML file, saved as UTF-8")]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// The I/O error.
        cause: io::Error,
    },
    /// The file exceeds the size limit.
    #[error("this is larger than 1 MiB, the limit for a config. Check that it is the right file")]
    TooLarge {
        /// The file.
        path: PathBuf,
    },
    /// The text is not TOML, or holds a key or value that Toolcrib does not know.
    #[error("{message}")]
    Invalid {
        /// The file, if there is one.
        path: Option<PathBuf>,
        /// The line at fault.
        line: Option<usize>,
        /// What is wrong, with that line's key quoted.
        message: String,
    },
}

impl ConfigError {
    /// The file and the line at fault, as far as they are known.
    pub fn location(&self) -> (Option<&Path>, Option<usize>) {
        match self {
            Self::Unreadable { path, .. } | Self::TooLarge { path } => (Some(path), None),
            Self::Invalid { path, line, .. } => (path.as_deref(), *line),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct ConfigText {
    pub path: Option<PathBuf>,
    text: Sensitive<String>,
    /// Built on the first `line_of` and cached, since a large config may need thousands of lookups.
    key_lines: Arc<OnceLock<KeyLines>>,
}

impl ConfigText {
    pub fn new(path: Option<PathBuf>, text: String) -> Self {
        Self { path, text: text.into(), key_lines: Arc::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Unreadable { path: path.to_owned(), cause };
        let mut bytes = Vec::new();
        // A pipe or a device has no length to ask for.
        let read = |file: File| file.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        if File::open(path).and_then(read).map_err(unreadable)? as u64 > MAX_BYTES {
            return Err(ConfigError::TooLarge { path: path.to_owned() });
        }
        Ok(Self::new(Some(path.to_owned()), io::read_to_string(&bytes[..]).map_err(unreadable)?))
    }

    /// Reads a file that the user did not name, which may be a link to a terminal or a pipe.
    pub fn read_found(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Unreadable { path: path.to_owned(), cause };
        match fs::metadata(path).map_err(unreadable)? {
            other if !other.is_file() => {
                Err(unreadable(io::Error::other("it is not a regular file")))
            }
            // Files in /proc also report a length of 0, and reading one can block forever.
            empty if empty.len() == 0 => Ok(Self::new(Some(path.to_owned()), String::new())),
            _ => Self::read(path),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let line = error.span().map(|span| LineEnds::of(&self.text).at(span.start));
            let mut message = without_value(error.message());
            let quotable = |line| Some((line, quotable(self.text.lines().nth(line - 1)?)?));
            if self.path.as_deref().is_some_and(Path::is_symlink) {
                // A symlink may point to any of the user's files, so do not quote its content.
                message += ". This file is a link, so check where it leads";
            } else if let Some((line, text)) = line.and_then(quotable) {
                message += &format!("\n{line:>4} | {text}");
            }
            ConfigError::Invalid { path: self.path.clone(), line, message }
        })
    }

    pub fn line_of(&self, keys: &[&str]) -> Option<usize> {
        let key_lines = self.key_lines.get_or_init(|| KeyLines::of(&self.text));
        keys.iter()
            .scan(key_lines, |parent, &key| {
                *parent = parent.children.get(key)?;
                Some(parent.line)
            })
            .last()
    }
}

/// The part of a line that is safe to quote: a heading or a key. Values may be secret, so only
/// small integers are shown.
fn quotable(line: &str) -> Option<String> {
    let is_key = |text: &str| text.chars().all(|c| c.is_alphanumeric() || " \t._-[]".contains(c));
    match line.split_once('=') {
        None => (line.starts_with('[') && is_key(line)).then(|| line.to_owned()),
        Some((key, _)) if !is_key(key) => None,
        Some((_, value)) if value.trim().parse::<i16>().is_ok() => Some(line.to_owned()),
        Some((key, _)) => Some(format!("{key}= …")),
    }
}

/// The line of each key, and of each item of a list under its index.
#[derive(Debug, Default)]
struct KeyLines {
    line: usize,
    children: HashMap<String, Self>,
}

impl KeyLines {
    fn of(text: &str) -> Self {
        let root = DeTable::parse(text).map(|root| DeValue::Table(root.into_inner()));
        root.map(|root| Self::under(&root, 0, &LineEnds::of(text))).unwrap_or_default()
    }

    fn under(value: &DeValue, offset: usize, lines: &LineEnds) -> Self {
        let children = match value {
            DeValue::Table(table) => table
                .iter()
                .map(|(key, value)| {
                    (
                        key.get_ref().to_string(),
                        Self::under(value.get_ref(), key.span().start, lines),
                    )
                })
                .collect(),
            DeValue::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| {
                    (index.to_string(), Self::under(item.get_ref(), item.span().start, lines))
                })
                .collect(),
            _ => HashMap::new(),
        };
        Self { line: lines.at(offset), children }
    }
}

/// Where each line ends.
struct LineEnds(Vec<usize>);

impl LineEnds {
    fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

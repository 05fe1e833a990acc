//! The text of a config, kept so that problems can point into it.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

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
        /// What the system said.
        cause: io::Error,
    },
    /// The file is past the size limit.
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
        /// What is wrong, with that line quoted.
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
pub struct Source {
    pub path: Option<PathBuf>,
    text: String,
    /// Made at the first question, and kept, as a large config may raise thousands.
    outline: Arc<OnceLock<Outline>>,
}

impl Source {
    pub fn new(path: Option<PathBuf>, text: String) -> Self {
        Self { path, text, outline: Arc::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Unreadable { path: path.to_owned(), cause };
        if fs::metadata(path).map_err(unreadable)?.len() > MAX_BYTES {
            return Err(ConfigError::TooLarge { path: path.to_owned() });
        }
        Ok(Self::new(Some(path.to_owned()), fs::read_to_string(path).map_err(unreadable)?))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let line = error.span().map(|span| Lines::of(&self.text).at(span.start));
            let mut message = error.message().to_owned();
            if let Some((line, text)) =
                line.and_then(|line| Some((line, self.text.lines().nth(line - 1)?)))
            {
                message += &format!("\n{line:>4} | {text}");
            }
            ConfigError::Invalid { path: self.path.clone(), line, message }
        })
    }

    pub fn line_of(&self, keys: &[&str]) -> Option<usize> {
        let outline = self.outline.get_or_init(|| Outline::of(&self.text));
        keys.iter()
            .scan(outline, |parent, &key| {
                *parent = parent.children.get(key)?;
                Some(parent.line)
            })
            .last()
    }
}

/// The line of each key, and of each item of a list under its index.
#[derive(Debug, Default)]
struct Outline {
    line: usize,
    children: HashMap<String, Self>,
}

impl Outline {
    fn of(text: &str) -> Self {
        let root = DeTable::parse(text).map(|root| DeValue::Table(root.into_inner()));
        root.map(|root| Self::under(&root, 0, &Lines::of(text))).unwrap_or_default()
    }

    fn under(value: &DeValue, offset: usize, lines: &Lines) -> Self {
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
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|&end| end < offset) + 1
    }
}

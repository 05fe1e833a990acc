//! The text of a config, kept so that problems can point into it.

use std::{
    fs, io,
    path::{Path, PathBuf},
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
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let unreadable = |cause| ConfigError::Unreadable { path: path.to_owned(), cause };
        if fs::metadata(path).map_err(unreadable)?.len() > MAX_BYTES {
            return Err(ConfigError::TooLarge { path: path.to_owned() });
        }
        Ok(Self {
            text: fs::read_to_string(path).map_err(unreadable)?,
            path: Some(path.to_owned()),
        })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let line = error.span().map(|span| self.line_at(span.start));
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
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let found = keys.iter().scan(&root, |parent, &name| {
            let (start, value) = match parent {
                DeValue::Array(items) => {
                    items.get(name.parse::<usize>().ok()?).map(|item| (item.span().start, item))?
                }
                _ => parent
                    .as_table()?
                    .get_key_value(name)
                    .map(|(key, value)| (key.span().start, value))?,
            };
            *parent = value.get_ref();
            Some(start)
        });
        found.last().map(|offset| self.line_at(offset))
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }
}

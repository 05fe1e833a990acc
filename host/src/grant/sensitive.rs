//! A wrapper for values that may hold credentials.

use std::{
    fmt,
    ops::{Deref, DerefMut},
};

use serde::Deserialize;

/// A value that may hold a credential. It has no `Display` and no `Serialize`, and `Debug` hides it.
///
/// ```
/// let config = toolcrib::Config::parse("http.database = 'postgres://me:hunter2@db'")?;
/// assert!(!format!("{config:?}").contains("hunter2"));
/// # Ok::<_, toolcrib::config::ConfigError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Sensitive<T>(T);

impl<T> fmt::Debug for Sensitive<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

impl<T> Deref for Sensitive<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Sensitive<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> From<T> for Sensitive<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl From<&str> for Sensitive<String> {
    fn from(value: &str) -> Self {
        Self(value.to_owned())
    }
}

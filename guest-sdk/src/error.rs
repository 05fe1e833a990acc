//! How a tool fails.

use std::fmt::{self, Write};

use crate::__private::toolkit;

/// What a tool that can fail returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, in words that let a model do better. `?` makes one from any error or string.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The arguments fit the schema, but make no sense.
    InvalidArguments(String),
    /// The tool tried, and failed.
    Failed(String),
}

impl Error {
    /// Says that the caller should try other arguments.
    pub fn invalid_arguments(message: impl fmt::Display) -> Self {
        Self::InvalidArguments(message.to_string())
    }

    /// Says that the tool tried, and failed.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(crate) fn into_wit(self) -> toolkit::Error {
        match self {
            Self::InvalidArguments(message) => toolkit::Error::InvalidArguments(message),
            Self::Failed(message) => toolkit::Error::Failed(message),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::InvalidArguments(message) | Self::Failed(message)) = self;
        f.write_str(message)
    }
}

// This conversion is why `Error` cannot implement `std::error::Error` itself.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            _ = write!(message, ": {cause}");
        }
        Self::Failed(message)
    }
}

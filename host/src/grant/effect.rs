//! What a call may do, which follows from its plugin's grants.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a call may do to the world, ordered from the least to the most dangerous.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// Changes nothing.
    Read,
    /// Creates things.
    Write,
    /// Changes things that exist.
    Update,
    /// Removes things, or changes them for good.
    Destructive,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

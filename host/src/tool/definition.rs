//! A tool's name, description, schemas and effect.

use super::Schema;
use crate::grant::Effect;

/// The most tools of one component or server.
pub const MAX_TOOLS: usize = 1000;
pub const MAX_NAME: usize = 128;
pub const MAX_DESCRIPTION: usize = 16 << 10;

/// A tool as a caller sees it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Definition {
    /// Its name within its plugin.
    pub name: String,
    /// What it does, written for a model.
    pub description: String,
    /// The schema of its arguments.
    pub input: Schema,
    /// The schema of its structured output, if it has any.
    pub output: Option<Schema>,
    /// The most severe effect that a call may have.
    pub effect: Effect,
    /// Whether repeating a call changes nothing more.
    pub idempotent: bool,
    /// Whether an agent that lists no tools may be given this one.
    pub auto_inherit: bool,
}

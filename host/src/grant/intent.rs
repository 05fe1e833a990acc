//! What a guest wants to do with a path.

/// The access that a guest wants to a path, ordered from least to most invasive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    Read,
    Write,
    /// Deleting the path, moving it, or moving something onto it.
    Remove,
}

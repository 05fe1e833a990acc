//! The count of tokens.

use std::ops::AddAssign;

/// The tokens that a run and its sub-agents took, as far as their servers said.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// In requests.
    pub input_tokens: u64,
    /// In replies.
    pub output_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
    }
}

//! Token usage.

use std::ops::AddAssign;

/// The tokens used by a run and its sub-agents, as reported by the model servers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens in requests.
    pub input_tokens: u64,
    /// Tokens in replies.
    pub output_tokens: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
    }
}

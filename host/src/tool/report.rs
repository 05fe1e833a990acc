//! What a call used, and what it left behind for its caller.

use std::path::PathBuf;

use super::PassedOver;
use crate::grant::Refusal;

/// What a call used and left behind, whether or not it worked.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// Fuel burned.
    pub fuel: u64,
    /// Bytes in the instance's memories and tables.
    pub memory: u64,
    /// The end of what the guest wrote to its standard output and error.
    pub console: String,
    /// What the guest tried and was not allowed.
    pub refusals: Vec<Refusal>,
    /// What it lacks, though it was not seen to be refused.
    pub(crate) hints: Vec<Refusal>,
    /// The closed files that it was not shown. The output ends with a note of them.
    pub(crate) passed_over: PassedOver,
    /// Whether the caller's lasting instance was dropped.
    pub state_lost: bool,
    /// Where the guest was when it crashed or ran out of fuel.
    pub(crate) backtrace: Option<Box<Backtrace>>,
}

/// A guest's stack.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Backtrace {
    /// The component's file, if it has one.
    pub component: Option<PathBuf>,
    /// The innermost frames, from the inside out.
    pub frames: Vec<Frame>,
}

/// One function on a guest's stack.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Frame {
    /// Its symbol, which may be mangled, or else its number. It is the guest's text.
    pub function: String,
    /// Where its current instruction is in the component.
    pub offset: Option<usize>,
}

//! What runs tools.

use std::{fmt, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;

use super::{CallContext, Definition, Failure, Limits, Output, PassedOver, Share};
use crate::grant::Refusal;

/// Runs tools of one kind. Dispatch does all that is the same for every kind.
#[async_trait]
pub trait Provider: Send + Sync {
    /// What each call may use. Dispatch enforces `timeout` and `output`.
    fn limits(&self) -> &Limits;

    /// The slots that its calls take. One that only waits for other calls takes none.
    fn share(&self) -> Option<&Share>;

    /// The digest of the code that it runs, for the record.
    fn digest(&self) -> Option<&str> {
        None
    }

    /// Does any work of first use, before the call takes a slot and its clock starts.
    async fn prepare(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Runs a call. Dispatch stops it by dropping the future, and reads `report` either way.
    async fn call(&self, call: Call<'_>, report: &mut Report) -> Result<Output, Failure>;
}

/// A call that has been checked and admitted.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Call<'a> {
    /// The tool to run.
    pub tool: &'a Definition,
    /// Its arguments, an object.
    pub arguments: &'a Value,
    /// The same, as JSON text.
    pub json: &'a str,
    /// The caller's terms.
    pub context: &'a CallContext,
}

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
    pub hints: Vec<Refusal>,
    /// The closed files that it was not shown. The output ends with a note of them.
    pub passed_over: PassedOver,
    /// Whether the caller's lasting instance was dropped.
    pub state_lost: bool,
    /// Where the guest was when it crashed or ran out of fuel.
    pub backtrace: Option<Box<Backtrace>>,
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

/// A definition, and the provider that runs it.
#[derive(Clone)]
pub struct Tool {
    /// What callers see.
    pub definition: Arc<Definition>,
    /// What runs it.
    pub provider: Arc<dyn Provider>,
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.definition.fmt(f)
    }
}

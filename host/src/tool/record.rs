//! The record of a call, which is made however the call ends.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Caller, ErrorKind, Report};

/// Receives a record of every dispatched call.
pub trait Recorder: Send + Sync {
    /// Records a finished call. It runs on the call's own task, so it must be quick.
    fn record(&self, record: Record<'_>);
}

/// A call that has ended.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Who made it.
    pub caller: &'a Caller,
    /// The tool's key, or the name that matched none.
    pub tool: &'a str,
    /// The digest of the code that serves the tool.
    pub digest: Option<&'a str>,
    /// The arguments as JSON text.
    pub arguments: &'a str,
    /// How it failed, if it did.
    pub failure: Option<ErrorKind>,
    /// What it used, and was refused.
    pub report: &'a Report,
    /// How long the tool ran.
    pub elapsed: Duration,
}

/// A running call. Dropping it before `close` records the call as cancelled.
pub(super) struct PendingRecord<'a> {
    pub recorders: &'a [Arc<dyn Recorder>],
    pub caller: &'a Caller,
    pub tool: &'a str,
    pub digest: Option<&'a str>,
    pub arguments: String,
    pub report: Report,
    pub started: Option<Instant>,
}

impl PendingRecord<'_> {
    /// Records the call, once, and returns how long the tool ran.
    pub fn close(&mut self, failure: Option<ErrorKind>) -> Duration {
        let elapsed = self.started.take().map_or(Duration::ZERO, |started| started.elapsed());
        for recorder in std::mem::take(&mut self.recorders) {
            let Self { caller, tool, digest, ref arguments, ref report, .. } = *self;
            recorder.record(Record { caller, tool, digest, arguments, failure, report, elapsed });
        }
        elapsed
    }
}

impl Drop for PendingRecord<'_> {
    fn drop(&mut self) {
        self.close(Some(ErrorKind::Cancelled));
    }
}

//! The audit log: one JSON line for each call, written by a thread of its own.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::{Arc, Once},
    time::{Duration, SystemTime},
};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use crate::tool::{ErrorKind, Record, Recorder};

/// How long a line may wait for others to be written with.
const BATCH_DELAY: Duration = Duration::from_millis(50);
/// Past this, calls wait for the disk, so that no line is lost and memory stays bounded.
const MAX_PENDING_BYTES: usize = 4 << 20;
/// The size at which the default log replaces the one before it.
pub const DEFAULT_BOUND: u64 = 32 << 20;

/// An audit log that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot write the audit log: {0}. Set `audit` in the config to a file that you can write, or to `false`"
)]
pub struct AuditError(pub(crate) io::Error);

#[derive(Debug)]
pub struct AuditLog {
    shared: Arc<Shared>,
    writer: Once,
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    bound: Option<u64>,
    pending: Mutex<Pending>,
    has_news: Condvar,
    /// Held while writing, so that batches stay in order. It keeps a failure until someone asks.
    failure: Mutex<Option<io::Error>>,
}

#[derive(Debug, Default)]
struct Pending {
    lines: Vec<u8>,
    is_closed: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(serialize_with = "display")]
    time: humantime::Rfc3339Timestamp,
    caller: &'a str,
    tool: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    component: Option<&'a str>,
    arguments: &'a str,
    #[serde(serialize_with = "outcome")]
    outcome: Option<ErrorKind>,
    fuel: u64,
    micros: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    refused: Vec<String>,
}

fn display<S: serde::Serializer>(
    value: &impl std::fmt::Display,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn outcome<S: serde::Serializer>(
    failure: &Option<ErrorKind>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match failure {
        Some(kind) => kind.serialize(serializer),
        None => serializer.serialize_str("ok"),
    }
}

impl AuditLog {
    /// Opens the log, to be sure that it can be. With a `bound`, a full log becomes `NAME.1`.
    pub fn open(path: PathBuf, bound: Option<u64>) -> Result<Self, AuditError> {
        let shared = Shared {
            path,
            bound,
            pending: Mutex::default(),
            has_news: Condvar::new(),
            failure: Mutex::default(),
        };
        shared.open().map_err(|cause| shared.error(cause))?;
        Ok(Self { shared: Arc::new(shared), writer: Once::new() })
    }

    /// Writes what is pending, and reports any failure since the last time.
    pub fn flush(&self) -> Result<(), AuditError> {
        self.shared.write_pending();
        self.shared.failure.lock().take().map_or(Ok(()), |cause| Err(self.shared.error(cause)))
    }
}

impl Recorder for AuditLog {
    fn record(&self, record: Record<'_>) {
        let digest = blake3::hash(record.arguments.as_bytes()).to_hex();
        let line = Line {
            time: humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH)),
            caller: record.caller.name(),
            tool: record.tool,
            component: record.digest,
            arguments: &digest,
            outcome: record.failure,
            fuel: record.report.fuel,
            micros: record.elapsed.as_micros() as u64,
            refused: record.report.refusals.iter().map(ToString::to_string).collect(),
        };

        let mut pending = self.shared.pending.lock();
        let is_first = pending.lines.is_empty();
        // Strings and numbers always serialize, and a vector takes any write.
        _ = serde_json::to_writer(&mut pending.lines, &line);
        pending.lines.push(b'\n');
        let is_full = pending.lines.len() > MAX_PENDING_BYTES;
        drop(pending);

        if is_full {
            self.shared.write_pending();
        } else if is_first {
            self.writer.call_once(|| {
                let shared = self.shared.clone();
                // Without the thread, lines are written when there are many, and at the end.
                _ = std::thread::Builder::new()
                    .name("toolcrib-audit".to_owned())
                    .spawn(move || shared.keep_writing());
            });
            self.shared.has_news.notify_one();
        }
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.shared.pending.lock().is_closed = true;
        self.shared.has_news.notify_one();
        self.shared.write_pending();
    }
}

impl Shared {
    fn keep_writing(&self) {
        loop {
            let mut pending = self.pending.lock();
            self.has_news
                .wait_while(&mut pending, |pending| pending.lines.is_empty() && !pending.is_closed);
            if pending.is_closed {
                return;
            }
            drop(pending);
            std::thread::sleep(BATCH_DELAY);
            self.write_pending();
        }
    }

    fn write_pending(&self) {
        let mut failure = self.failure.lock();
        let lines = std::mem::take(&mut self.pending.lock().lines);
        if !lines.is_empty()
            && let Err(error) = self.append(&lines)
        {
            if failure.is_none() {
                tracing::error!("cannot write the audit log {}: {error}", self.path.display());
            }
            *failure = Some(error);
        }
    }

    /// Opens the file anew each time, since another process may have moved it aside.
    fn append(&self, lines: &[u8]) -> io::Result<()> {
        let mut file = self.open()?;
        file.lock()?;
        file.write_all(lines)?;
        if self
            .bound
            .is_some_and(|bound| fs::metadata(&self.path).is_ok_and(|log| log.len() > bound))
        {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // Windows locks only a file that is open for reading too.
        options.read(true).append(true).create(true).open(&self.path)
    }

    fn error(&self, cause: io::Error) -> AuditError {
        AuditError(io::Error::new(cause.kind(), format!("{}: {cause}", self.path.display())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounded_log_keeps_one_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let log = AuditLog::open(folder.path().join("log"), Some(3)).unwrap();
        for line in ["a\n", "b\n", "c\n", "d\n", "e\n"] {
            log.shared.append(line.as_bytes()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("log.1"), read("log")], ["c\nd\n", "e\n"]);
    }
}

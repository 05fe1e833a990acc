//! The audit log: one JSON line per call, written by a background thread.
//!
//! A failed write leaves only whole lines in the file. Unwritten lines are buffered and retried.
//! When the buffer is full, further lines are dropped and their count is logged instead.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{Arc, Once, OnceLock},
    time::{Duration, SystemTime},
};

use parking_lot::{Condvar, Mutex};

use crate::tool::{Record, Recorder};

/// How long lines are batched before a write. Also the delay before a retry.
const BATCH_DELAY: Duration = Duration::from_millis(50);
/// Above this, calls block on the write. If writes are failing, further lines are counted as lost.
const MAX_PENDING_BYTES: usize = 4 << 20;
/// The size at which the default log is rotated.
pub const DEFAULT_ROTATE_BYTES: u64 = 32 << 20;

/// An audit log that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot write the audit log: {0}. Set `audit` in the config to a file that you can write, or to `false`"
)]
pub struct AuditError(pub(crate) io::Error);

#[derive(Debug)]
pub struct AuditLog {
    shared: Arc<LogWriter>,
    writer: Once,
}

#[derive(Debug)]
struct LogWriter {
    path: PathBuf,
    /// The log's canonical folder and symlink target, if any, when it was first opened.
    location: OnceLock<(PathBuf, Option<PathBuf>)>,
    bound: Option<u64>,
    pending: Mutex<Pending>,
    wake_writer: Condvar,
    /// Held while writing, so that batches stay in order.
    backlog: Mutex<Backlog>,
}

/// New lines, not yet passed to a write.
#[derive(Debug, Default)]
struct Pending {
    lines: Vec<u8>,
    /// Whether the last write failed, and has to be tried again.
    has_backlog: bool,
    is_closed: bool,
}

/// Lines left over from failed writes.
#[derive(Debug, Default)]
struct Backlog {
    lines: Vec<u8>,
    /// Lines dropped because `lines` was full, and not yet counted in the log.
    lost: usize,
    /// Lines dropped since the last `flush`, which reports them to its caller.
    unreported: usize,
    /// Why the last write failed, if it did.
    failure: Option<io::Error>,
}

fn now() -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH))
}

/// Writes the line as JSON. Only text that may need escapes goes through serde, which is slower.
fn write_line(line: &mut Vec<u8>, record: &Record<'_>, arguments: &str) -> io::Result<()> {
    write!(line, r#"{{"time":"{}","caller":"#, now())?;
    serde_json::to_writer(&mut *line, record.caller.name())?;
    line.write_all(br#","tool":"#)?;
    serde_json::to_writer(&mut *line, record.tool)?;
    if let Some(digest) = record.digest {
        write!(line, r#","component":"{digest}""#)?;
    }
    write!(line, r#","arguments":"{arguments}","outcome":"#)?;
    match record.failure {
        Some(kind) => serde_json::to_writer(&mut *line, &kind)?,
        None => line.write_all(br#""ok""#)?,
    }
    write!(
        line,
        r#","fuel":{},"micros":{}"#,
        record.report.fuel,
        record.elapsed.as_micros() as u64
    )?;
    if !record.report.refusals.is_empty() {
        line.write_all(br#","refused":"#)?;
        let refused = Vec::from_iter(record.report.refusals.iter().map(ToString::to_string));
        serde_json::to_writer(&mut *line, &refused)?;
    }
    line.write_all(b"}\n")
}

impl AuditLog {
    /// Checks that the log can be opened. A log larger than `bound` bytes is rotated to `NAME.1`.
    pub fn open(path: PathBuf, bound: Option<u64>) -> Result<Self, AuditError> {
        let shared = LogWriter {
            path,
            location: OnceLock::new(),
            bound,
            pending: Mutex::default(),
            wake_writer: Condvar::new(),
            backlog: Mutex::default(),
        };
        shared.open().map_err(|cause| shared.error(cause))?;
        Ok(Self { shared: Arc::new(shared), writer: Once::new() })
    }

    /// Writes what is pending. It is an error if a line is still unwritten, or if one has been lost
    /// since the last flush.
    pub fn flush(&self) -> Result<(), AuditError> {
        self.shared.write_pending();
        let mut backlog = self.shared.backlog.lock();
        let lost = std::mem::take(&mut backlog.unreported);
        let cause = match &backlog.failure {
            Some(error) => {
                let missing = count_lines(&backlog.lines) + backlog.lost;
                io::Error::new(error.kind(), format!("{error}; lines not written: {missing}"))
            }
            None if lost > 0 => io::Error::other(format!("lines lost while it failed: {lost}")),
            None => return Ok(()),
        };
        Err(self.shared.error(cause))
    }
}

impl Recorder for AuditLog {
    fn record(&self, record: Record<'_>) {
        let digest = blake3::hash(record.arguments.as_bytes()).to_hex();
        let mut pending = self.shared.pending.lock();
        let is_first = pending.lines.is_empty();
        // Strings and numbers always serialize, and a vector takes any write.
        _ = write_line(&mut pending.lines, &record, &digest);
        let is_full = pending.lines.len() > MAX_PENDING_BYTES;
        drop(pending);

        if is_full {
            self.shared.write_pending();
        }
        if is_first {
            self.writer.call_once(|| {
                let shared = self.shared.clone();
                // If spawning fails, lines are still written on a full buffer, flush and drop.
                _ = std::thread::Builder::new()
                    .name("toolcrib-audit".to_owned())
                    .spawn(move || shared.keep_writing());
            });
            self.shared.wake_writer.notify_one();
        }
    }
}

impl Drop for AuditLog {
    fn drop(&mut self) {
        self.shared.pending.lock().is_closed = true;
        self.shared.wake_writer.notify_one();
        self.shared.write_pending();
        let backlog = self.shared.backlog.lock();
        if backlog.failure.is_some() {
            let (path, missing) =
                (self.shared.path.display(), count_lines(&backlog.lines) + backlog.lost);
            tracing::error!("the audit log {path} was closed. Lines not written: {missing}");
        }
    }
}

impl LogWriter {
    fn keep_writing(&self) {
        loop {
            let mut pending = self.pending.lock();
            self.wake_writer.wait_while(&mut pending, |pending| {
                pending.lines.is_empty() && !pending.has_backlog && !pending.is_closed
            });
            if pending.is_closed {
                return;
            }
            drop(pending);
            std::thread::sleep(BATCH_DELAY);
            self.write_pending();
        }
    }

    fn write_pending(&self) {
        let mut backlog = self.backlog.lock();
        let fresh = std::mem::take(&mut self.pending.lock().lines);
        // Older lines go first. They also make room for the fresh ones.
        let written = self.write_backlog(&mut backlog);
        backlog.add(fresh);
        let failure = written.and_then(|()| self.append(&mut backlog.lines)).err();
        let path = self.path.display();
        match (&backlog.failure, &failure) {
            (None, Some(error)) => {
                tracing::error!(
                    "cannot write the audit log {path}: {error}. Trying again until it works"
                );
            }
            (Some(_), None) => tracing::info!("the audit log {path} is being written again"),
            _ => {}
        }
        self.pending.lock().has_backlog = failure.is_some();
        self.wake_writer.notify_one();
        backlog.failure = failure;
    }

    /// Writes the buffered lines, then a line with the number of dropped ones.
    fn write_backlog(&self, backlog: &mut Backlog) -> io::Result<()> {
        self.append(&mut backlog.lines)?;
        if backlog.lost > 0 {
            let line = serde_json::json!({"time": now().to_string(), "lost": backlog.lost});
            self.append(&mut format!("{line}\n").into_bytes())?;
            backlog.lost = 0;
        }
        Ok(())
    }

    /// Appends `lines` to the log, and removes the written ones from the buffer. Reopens the file
    /// each time, since another process may have rotated it.
    fn append(&self, lines: &mut Vec<u8>) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let mut file = self.open()?;
        file.lock()?;
        let start = end_last_line(&mut file)?;
        if let Err(error) = file.write_all(lines) {
            let written = file.metadata()?.len().saturating_sub(start).min(lines.len() as u64);
            let whole = memchr::memrchr(b'\n', &lines[..written as usize]).map_or(0, |end| end + 1);
            lines.drain(..whole);
            if written > whole as u64 {
                // If truncating fails, the next write still starts on a new line.
                _ = file.set_len(start + whole as u64);
            }
            return Err(error);
        }
        *lines = Vec::new();
        if self
            .bound
            .is_some_and(|bound| fs::metadata(&self.path).is_ok_and(|log| log.len() > bound))
            && let Err(error) = fs::rename(&self.path, self.path.with_added_extension("1"))
        {
            tracing::error!("cannot rotate the audit log {}: {error}", self.path.display());
        }
        Ok(())
    }

    fn open(&self) -> io::Result<File> {
        let folder = Path::new(".").join(self.path.with_file_name(""));
        fs::create_dir_all(&folder)?;
        // A log inside a project could be swapped for a link to any file of the user's.
        let location = (fs::canonicalize(folder)?, fs::read_link(&self.path).ok());
        if *self.location.get_or_init(|| location.clone()) != location {
            return Err(io::Error::other("a link now takes it elsewhere"));
        }
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // Windows locks only a file that is open for reading too.
        options.read(true).append(true).create(true).open(&self.path)
    }

    fn error(&self, cause: io::Error) -> AuditError {
        AuditError(io::Error::new(cause.kind(), format!("{}: {cause}", self.path.display())))
    }
}

impl Backlog {
    /// Keeps the lines that there is room for, and counts the rest.
    fn add(&mut self, fresh: Vec<u8>) {
        if self.lines.is_empty() && self.lost == 0 {
            self.lines = fresh;
            return;
        }
        for line in fresh.split_inclusive(|&byte| byte == b'\n') {
            if self.lost == 0 && self.lines.len() + line.len() <= MAX_PENDING_BYTES {
                self.lines.extend_from_slice(line);
            } else {
                self.lost += 1;
                self.unreported += 1;
            }
        }
    }
}

/// Ends a line that a crash left unfinished, so that it does not spoil the next one. Returns the
/// file's length, which is 0 for a pipe or a device.
fn end_last_line(file: &mut File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() == 0 {
        return Ok(0);
    }
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    if last == *b"\n" {
        return Ok(metadata.len());
    }
    file.write_all(b"\n")?;
    Ok(metadata.len() + 1)
}

fn count_lines(lines: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', lines).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounded_log_keeps_one_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let log = AuditLog::open(folder.path().join("log"), Some(3)).unwrap();
        for line in ["a\n", "b\n", "c\n", "d\n", "e\n"] {
            log.shared.append(&mut line.into()).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("log.1"), read("log")], ["c\nd\n", "e\n"]);
    }
}

//! Compiles a component in a child process, since a compile cannot be limited or stopped in this one.
//!
//! The child gets the component's length and bytes on standard input, and writes the code to
//! standard output. It watches its own memory and time, and ends when its input is closed, so it
//! cannot outlive the host.

use std::{
    io::{self, Read, Write},
    path::Path,
    process::{self, Command, ExitCode, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{ComponentError, engine::Engines};
use crate::tool::names::shorten;

/// The first argument that makes the `toolcrib` binary a compiler.
pub const COMMAND: &str = "--compile-for-host";
/// Components up to this size get the base allowance, and larger ones more for each byte.
const BASE_SIZE: usize = 5 << 20;
/// The child may pass this by what it allocates in one `WATCH_INTERVAL`, and stays under 1 GiB.
const BASE_MEMORY: u64 = 896 << 20;
const MEMORY_PER_BYTE: u64 = 48;
const BASE_TIME: Duration = Duration::from_secs(20);
const TIME_PER_MIB: Duration = Duration::from_secs(20);
const WATCH_INTERVAL: Duration = Duration::from_millis(5);
const STOP_INTERVAL: Duration = Duration::from_millis(100);
const MAX_MESSAGE: usize = 1 << 10;

/// The child's exit statuses, other than success.
const INVALID: u8 = 10;
const OUT_OF_MEMORY: u8 = 11;
const OUT_OF_TIME: u8 = 12;
const OTHER_BUILD: u8 = 13;

/// What one compile may use.
#[derive(Clone, Copy)]
pub struct Allowance {
    memory: u64,
    /// Processor time, so that a busy machine refuses nothing that an idle one loads.
    pub time: Duration,
}

impl Allowance {
    pub fn for_size(bytes: usize) -> Self {
        let more = bytes.saturating_sub(BASE_SIZE);
        Self {
            memory: BASE_MEMORY + more as u64 * MEMORY_PER_BYTE,
            time: BASE_TIME + TIME_PER_MIB * (more >> 20) as u32,
        }
    }
}

/// Runs `program` on the component, and blocks until it is done or `should_stop`.
pub fn compile(
    program: &Path,
    engines: &Engines,
    component: &[u8],
    should_stop: &dyn Fn() -> bool,
) -> Result<Vec<u8>, ComponentError> {
    let broken = |why: &dyn ToString| ComponentError::Compiler(program.to_owned(), why.to_string());
    let mut command = Command::new(program);
    command.args([COMMAND, &engines.fingerprint().to_string()]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| broken(&error))?;
    let mut input = child.stdin.take().ok_or_else(|| broken(&"it has no pipes"))?;
    let (sender, ended) = mpsc::channel();
    let reader = thread::Builder::new().spawn(move || sender.send(child.wait_with_output()));
    reader.map_err(|error| broken(&error))?;
    // If the child has ended early, its status says why.
    let length = (component.len() as u64).to_le_bytes();
    _ = input.write_all(&length).and_then(|()| input.write_all(component));
    let output = loop {
        match ended.recv_timeout(STOP_INTERVAL) {
            Ok(output) => break output.map_err(|error| broken(&error))?,
            Err(RecvTimeoutError::Timeout) if !should_stop() => {}
            Err(_) => return Err(ComponentError::Changed),
        }
    };
    let allowed = Allowance::for_size(component.len());
    let message = shorten(String::from_utf8_lossy(&output.stderr).trim().to_owned(), MAX_MESSAGE);
    match output.status.code().and_then(|code| u8::try_from(code).ok()) {
        Some(0) => Ok(output.stdout),
        Some(INVALID) => Err(ComponentError::Invalid(message)),
        Some(OUT_OF_MEMORY) => Err(ComponentError::TooCostly(format!(
            "{} of memory",
            bytesize::ByteSize(allowed.memory)
        ))),
        Some(OUT_OF_TIME) => Err(ComponentError::TooCostly(format!(
            "{} s of processor time",
            allowed.time.as_secs()
        ))),
        Some(OTHER_BUILD) => Err(broken(&"it is another build of Toolcrib")),
        _ => Err(broken(&format!("it ended with {}. {message}", output.status).trim_end())),
    }
}

/// The child's `main`. `fingerprint` is that of the host's engine.
pub fn compile_for_host(fingerprint: &str) -> ExitCode {
    let run = || -> io::Result<u8> {
        let engines = Engines::new(0).map_err(io::Error::other)?;
        if engines.fingerprint().to_string() != fingerprint {
            return Ok(OTHER_BUILD);
        }
        let (mut length, mut component) = ([0; 8], Vec::new());
        io::stdin().read_exact(&mut length)?;
        io::stdin().take(u64::from_le_bytes(length)).read_to_end(&mut component)?;
        let allowed = Allowance::for_size(component.len());
        let system = System::new().map_err(io::Error::other)?;
        thread::Builder::new().spawn(move || process::exit(watch(system, allowed).into()))?;
        thread::Builder::new().spawn(|| {
            _ = io::stdin().read(&mut [0]);
            process::exit(1)
        })?;
        match engines.on_demand().engine.precompile_component(&component) {
            Ok(code) => {
                io::stdout().write_all(&code).and_then(|()| io::stdout().flush()).map(|()| 0)
            }
            Err(error) => write!(io::stderr(), "{}", error.root_cause()).map(|()| INVALID),
        }
    };
    ExitCode::from(run().unwrap_or_else(|error| {
        _ = write!(io::stderr(), "{error}");
        1
    }))
}

/// Returns the exit status, once this process has used more than it is allowed.
fn watch(mut system: System, allowed: Allowance) -> u8 {
    let own = sysinfo::Pid::from_u32(process::id());
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    let started = std::time::Instant::now();
    loop {
        thread::sleep(WATCH_INTERVAL);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
        let process = system.process(own);
        if process.is_some_and(|process| process.memory() > allowed.memory) {
            return OUT_OF_MEMORY;
        }
        let used = process.map(|process| Duration::from_millis(process.accumulated_cpu_time()));
        if used.unwrap_or_else(|| started.elapsed()) > allowed.time {
            return OUT_OF_TIME;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_ends_the_watch() {
        let (memory, time) = (u64::MAX, Duration::MAX);
        let watch = |allowed| watch(System::new().unwrap(), allowed);
        assert_eq!(watch(Allowance { memory: 1 << 10, time }), OUT_OF_MEMORY);
        assert_eq!(watch(Allowance { memory, time: Duration::ZERO }), OUT_OF_TIME);
    }
}

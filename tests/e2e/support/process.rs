//! A child process that is killed at a deadline, so that a test which waits for it fails and does not hang.

use std::{
    io::{self, Read},
    ops::{Deref, DerefMut},
    process::{Child, Command, ExitStatus, Output},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

/// It is also killed when this is dropped.
pub struct Process {
    child: Child,
    /// Dropping this calls the watchdog off.
    watchdog: Option<Sender<()>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::with_deadline(command, crate::DEADLINE)
    }

    pub fn with_deadline(command: &mut Command, deadline: Duration) -> Self {
        let (child, (watchdog, called_off)) = (command.spawn().unwrap(), mpsc::channel());
        let (id, name) = (child.id().to_string(), format!("{command:?}"));
        thread::spawn(move || {
            if called_off.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout) {
                eprintln!("killing {name}, which is still running after {deadline:?}");
                let (program, flags) = if cfg!(windows) {
                    ("taskkill", ["/F", "/PID"])
                } else {
                    ("kill", ["-s", "KILL"])
                };
                _ = Command::new(program).args(flags).arg(id).status();
            }
        });
        Self { child, watchdog: Some(watchdog) }
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait();
        self.watchdog = None;
        status
    }

    pub fn wait_with_output(mut self) -> io::Result<Output> {
        fn read_all(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            pipe.map_or(Ok(0), |mut pipe| pipe.read_to_end(&mut bytes)).map(|_| bytes)
        }
        drop(self.stdin.take());
        let stderr = self.stderr.take();
        let stderr = thread::spawn(|| read_all(stderr));
        let (stdout, stderr) = (read_all(self.stdout.take())?, stderr.join().unwrap()?);
        Ok(Output { status: self.wait()?, stdout, stderr })
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.kill();
        _ = self.wait();
    }
}

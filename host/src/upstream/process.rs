//! An MCP server's child process. On Unix it is killed even if the host crashes.

use std::{
    collections::BTreeMap, ffi::OsString, io, path::Path, process::Stdio, sync::Arc, time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::{Child, ChildStdin, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};

const STDERR_TAIL_BYTES: usize = 1 << 10;
/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_millis(500);

pub struct Process {
    child: Child,
    /// The tail of its standard error, which `stderr_task` fills.
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_task: JoinHandle<()>,
    #[cfg(unix)]
    _group: ProcessGroup,
}

impl Process {
    pub fn start(
        program: &Path,
        arguments: &[String],
        env: &BTreeMap<String, OsString>,
        folder: &Path,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        // `Command` would not find `npx.cmd` on Windows.
        let found = which::which_in(program, env.get("PATH"), folder);
        let found = found.map_err(|_| {
            io::Error::other(format!(
                "there is no program `{}`. Install it, or give its whole path",
                program.display()
            ))
        })?;
        let mut command = Command::new(found);
        command.args(arguments).env_clear().envs(env).current_dir(folder).kill_on_drop(true);
        #[cfg(unix)]
        let group = ProcessGroup::start(&mut command)?;
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };

        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let kept = stderr.clone();
        let stderr_task = tokio::spawn(async move {
            let mut buffer = [0; 8 << 10];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                let mut kept = kept.lock();
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(STDERR_TAIL_BYTES);
                kept.drain(..excess);
            }
        });
        let process = Self {
            child,
            stderr,
            stderr_task,
            #[cfg(unix)]
            _group: group,
        };
        Ok((process, output, input))
    }

    /// Waits up to `GRACE` for the process to exit, and describes the exit if it did. Then kills
    /// the process and, on Unix, its whole group.
    pub async fn end(mut self) -> Option<String> {
        let status = timeout(GRACE, self.child.wait()).await.ok()?.ok()?;
        _ = timeout(GRACE, &mut self.stderr_task).await;
        Some(match String::from_utf8_lossy(&self.stderr.lock()).trim() {
            "" => format!("it ended with {status}"),
            words => format!("it ended with {status}, and last said:\n{words}"),
        })
    }
}

/// A process group whose leader, a shell, kills the group when its pipe from the host closes. The
/// OS closes the pipe even if the host is killed. The group includes the children of launchers such
/// as `npx`.
#[cfg(unix)]
struct ProcessGroup(Child);

#[cfg(unix)]
impl ProcessGroup {
    fn start(member: &mut Command) -> io::Result<Self> {
        let mut leader = Command::new("/bin/sh");
        leader
            .args(["-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"])
            .env_clear()
            .process_group(0);
        let leader =
            leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        member.process_group(leader.id().unwrap_or_default().cast_signed());
        Ok(Self(leader))
    }
}

#[cfg(unix)]
impl Drop for ProcessGroup {
    /// Kills the group now, without waiting for the leader to notice the closed pipe.
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

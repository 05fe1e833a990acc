//! A server's process, which ends with the host however the host ends.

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

const KEPT_BYTES: usize = 1 << 10;
/// How long a server has to end by itself once its input is closed.
const GRACE: Duration = Duration::from_millis(500);

pub struct Process {
    child: Child,
    /// The end of its standard error, and the task that reads that.
    stderr: Arc<Mutex<Vec<u8>>>,
    reading: JoinHandle<()>,
    #[cfg(unix)]
    _group: Group,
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
        let group = Group::start(&mut command)?;
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };

        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let kept = stderr.clone();
        let reading = tokio::spawn(async move {
            let mut buffer = [0; 8 << 10];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                let mut kept = kept.lock();
                kept.extend(&buffer[..count]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        let process = Self {
            child,
            stderr,
            reading,
            #[cfg(unix)]
            _group: group,
        };
        Ok((process, output, input))
    }

    /// Gives it a moment to end, and says how it did if it has. Then all that it started is killed.
    pub async fn end(mut self) -> Option<String> {
        let status = timeout(GRACE, self.child.wait()).await.ok()?.ok()?;
        _ = timeout(GRACE, &mut self.reading).await;
        Some(match String::from_utf8_lossy(&self.stderr.lock()).trim() {
            "" => format!("it ended with {status}"),
            words => format!("it ended with {status}, and last said:\n{words}"),
        })
    }
}

/// A process group whose leader kills it once a pipe from the host closes. The system closes that
/// pipe even if the host is killed, and the group takes in what a launcher such as `npx` starts.
#[cfg(unix)]
struct Group(Child);

#[cfg(unix)]
impl Group {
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
impl Drop for Group {
    /// Does at once what the leader would do in a moment.
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

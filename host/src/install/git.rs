//! Exports one commit's files with the user's git, so their credentials apply. Nothing is checked
//! out.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    path::Path,
    process::{Command, Output, Stdio},
    thread,
    time::Duration,
};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use url::Url;
use walkdir::WalkDir;

use super::{InstallError, credentials::redact_urls, source::Repository, unpack};
use crate::web::is_loopback;

/// Git attributes that export the exact stored bytes, whatever the repository or the user
/// configures.
const RAW_EXPORT_ATTRIBUTES: &str =
    "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n";

/// A plugin may be one folder of a larger repository, all of whose commit is fetched.
const MAX_FETCHED: u64 = 2 * unpack::MAX_BYTES;
/// Enough to list the most files that a plugin may have. A few trees can name billions.
const MAX_PRINTED: u64 = 16 << 20;
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// Exports the files into `folder`. Returns the repository pinned to the fetched commit, and its
/// submodules.
pub fn export(
    repository: &Repository,
    scratch: &Path,
    folder: &Path,
) -> Result<(Repository, Vec<String>), InstallError> {
    let ([url, reference, within], store) = (repository.parts(), scratch.join("git"));
    // Git's message may quote a URL with a token, from the user's `insteadOf` or from a redirect.
    let failed = |why: &str| InstallError::Git(repository.to_string(), redact_urls(why.trim()));
    let git = |words: &[&str]| {
        let mut command = Command::new("git");
        command.arg("--git-dir").arg(&store).args(words).stdin(Stdio::null());
        // When a git hook runs Toolcrib, these variables point at the hook's repository.
        for name in ["GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command
    };
    let spawn_failed = |error| failed(&format!("{error}. Check that git is installed"));
    let finish = |command| match run_bounded(command, &store, MAX_FETCHED).map_err(spawn_failed)? {
        None => Err(InstallError::TooLarge),
        Some(done) if done.status.success() => {
            Ok(String::from_utf8_lossy(&done.stdout).into_owned())
        }
        Some(done) => Err(failed(&String::from_utf8_lossy(&done.stderr))),
    };
    let run = |words: &[&str]| finish(git(words));

    run(&["init", "--bare", "--quiet", "--template="])?;
    fs::create_dir_all(store.join("info"))?;
    fs::write(store.join("info/attributes"), RAW_EXPORT_ATTRIBUTES)?;
    // As one pack, the download takes no more room than its size.
    let mut fetch =
        git(&["-c", "fetch.unpackLimit=1", "-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
    // The user's `insteadOf` may rewrite the URL, so check the URL that git will really use.
    protect_credentials(&mut fetch, run(&["ls-remote", "--get-url", "--", url])?.trim());
    fetch.args(["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, reference]);
    finish(fetch)?;
    let commit = run(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"])?;
    let tree = format!("{}:{within}", commit.trim());
    let entries = run(&["ls-tree", "-r", "-t", "-z", &tree]).map_err(|error| match error {
        InstallError::TooLarge => error,
        _ => failed("it has no such folder"),
    })?;
    let submodules = entries.split('\0').filter(|entry| entry.starts_with("160000"));
    let submodules = submodules.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned()));

    let mut archive = git(&["archive", "--format=tar", &tree])
        .stdout(Stdio::piped())
        .spawn()
        .map_err(spawn_failed)?;
    let unpacked = archive.stdout.take().map(|tar| unpack::tar(tar, folder));
    let status = archive.wait()?;
    unpacked.transpose()?;
    if !status.success() {
        return Err(failed("its files cannot be read"));
    }
    Ok((repository.clone().at(commit.trim()).map_err(failed)?, submodules.collect()))
}

/// Runs git to its end. Stops it and returns `None` if it prints or stores too much.
fn run_bounded(mut git: Command, store: &Path, max_stored: u64) -> io::Result<Option<Output>> {
    let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut child = git.stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    let mut pause = Duration::from_millis(1);
    let status = loop {
        thread::sleep(pause);
        pause = MAX_PAUSE.min(pause * 2);
        let status = child.try_wait()?;
        let files =
            WalkDir::new(store).into_iter().flatten().filter_map(|file| file.metadata().ok());
        let printed = output.metadata()?.len().max(errors.metadata()?.len());
        if printed > MAX_PRINTED || files.map(|file| file.len()).sum::<u64>() > max_stored {
            kill_descendants(child.id());
            child.kill()?;
            return child.wait().map(|_| None);
        }
        if let Some(status) = status {
            break status;
        }
    };
    let read = |file: &mut File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.take(MAX_PRINTED).read_to_end(&mut bytes)).map(|_| bytes)
    };
    Ok(Some(Output { status, stdout: read(&mut output)?, stderr: read(&mut errors)? }))
}

/// Git's helpers would go on downloading. They share this process's group, since git may have to
/// ask for a password at the terminal.
fn kill_descendants(git: u32) {
    let Ok(mut system) = System::new() else { return };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let mut parents = vec![Pid::from_u32(git)];
    while let Some(parent) = parents.pop() {
        for child in system.processes().values().filter(|process| process.parent() == Some(parent))
        {
            parents.push(child.pid());
            _ = child.kill();
        }
    }
}

/// Keeps git from sending the user's credentials unencrypted, to a proxy or after a redirect.
fn protect_credentials(git: &mut Command, url: &str) {
    if Url::parse(url).is_ok_and(|url| url.scheme() == "http" && is_loopback(&url)) {
        // These variables also override `http.proxy` in git's config.
        git.envs([("no_proxy", "*"), ("NO_PROXY", "*")]);
    } else {
        git.args(["-c", "protocol.http.allow=never"]);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_fetch_that_stores_too_much_is_stopped_with_its_helpers() {
        let store = tempfile::tempdir().unwrap();
        // The helper holds a pipe open, so its end shows when the helper is gone.
        let (mut helper_lives, pipe) = io::pipe().unwrap();
        let mut git = Command::new("sh");
        git.args(["-c", "exec 3<&0; sleep 100 & printf %20000s > pack; wait"]);
        git.current_dir(store.path()).stdin(pipe);
        assert!(run_bounded(git, store.path(), 10_000).unwrap().is_none());
        let (sender, ended) = std::sync::mpsc::channel();
        thread::spawn(move || sender.send(helper_lives.read(&mut [0]).unwrap()));
        assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(0));
    }
}

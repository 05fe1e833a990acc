//! Gets one commit's files with the user's own git, and so with their credentials. Nothing is checked out.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use url::Url;

use super::{InstallError, credentials::redact_urls, source::Repository, unpack};
use crate::web::is_loopback;

/// With these, the files are the repository's own bytes, whatever it or this machine has set.
const AS_STORED: &str =
    "* -export-ignore -export-subst -text -eol -filter -ident -working-tree-encoding\n";

/// Fills `folder`. Returns the repository at the commit that was taken, and its submodules.
pub fn export(
    repository: &Repository,
    scratch: &Path,
    folder: &Path,
) -> Result<(Repository, Vec<String>), InstallError> {
    let ([url, reference, within], store) = (repository.parts(), scratch.join("git"));
    // Git may quote a URL from the user's `insteadOf`, or from a redirect, with its token.
    let failed = |why: &str| InstallError::Git(repository.to_string(), redact_urls(why.trim()));
    let git = |words: &[&str]| {
        let mut command = Command::new("git");
        command.arg("--git-dir").arg(&store).args(words).stdin(Stdio::null());
        // A hook that runs Toolcrib has these set for its own repository.
        for name in ["GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command
    };
    let unstarted = |error| failed(&format!("{error}. Check that git is installed"));
    let finish = |mut command: Command| match command.output().map_err(unstarted)? {
        done if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        done => Err(failed(&String::from_utf8_lossy(&done.stderr))),
    };
    let run = |words: &[&str]| finish(git(words));

    run(&["init", "--bare", "--quiet", "--template="])?;
    fs::create_dir_all(store.join("info"))?;
    fs::write(store.join("info/attributes"), AS_STORED)?;
    let mut fetch = git(&[]);
    // The user's `insteadOf` decides where git really goes.
    protect_credentials(&mut fetch, run(&["ls-remote", "--get-url", "--", url])?.trim());
    fetch.args(["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, reference]);
    finish(fetch)?;
    let commit = run(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"])?;
    let tree = format!("{}:{within}", commit.trim());
    let entries =
        run(&["ls-tree", "-r", "-z", &tree]).map_err(|_| failed("it has no such folder"))?;
    let submodules = entries.split('\0').filter(|entry| entry.starts_with("160000"));
    let submodules = submodules.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned()));

    let mut archive = git(&["archive", "--format=tar", &tree])
        .stdout(Stdio::piped())
        .spawn()
        .map_err(unstarted)?;
    let unpacked = archive.stdout.take().map(|tar| unpack::tar(tar, folder));
    let status = archive.wait()?;
    unpacked.transpose()?;
    if !status.success() {
        return Err(failed("its files cannot be read"));
    }
    Ok((repository.clone().at(commit.trim()).map_err(failed)?, submodules.collect()))
}

/// Keeps git from sending the user's credentials unencrypted, to a proxy or after a redirect.
fn protect_credentials(git: &mut Command, url: &str) {
    if Url::parse(url).is_ok_and(|url| url.scheme() == "http" && is_loopback(&url)) {
        // These also override `http.proxy` in git's config.
        git.envs([("no_proxy", "*"), ("NO_PROXY", "*")]);
    } else {
        git.args(["-c", "protocol.http.allow=never"]);
    }
}

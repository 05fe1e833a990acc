//! Compares what a config says with the trust mark, and writes the mark.

use std::io;

use super::{code::fingerprints, outside::outside};
use crate::{
    config::LOCK_NAME,
    files::WatchedFiles,
    load::{
        LoadError, LoadRequest, Problem,
        discover::{Found, discover_quietly, read_lock},
    },
    project::trust::{Fingerprint, Privileges, TrustMark, Untrusted},
};

/// Records that the user trusts the config, and the code that it gives rights to, as they are now.
/// Returns a line for each thing that this covers.
pub fn record(request: &LoadRequest) -> io::Result<Vec<String>> {
    let (project, config) = (&request.project, request.config());
    let _lock = project.lock(|| {})?;
    // Keep the old mark's fingerprints, since they may belong to plugins under another `--dir`.
    let mut mark = TrustMark::read(project).unwrap_or_default();
    mark.privileges = privileges(request);
    let mut lines = mark.privileges.not_covered_by(&Privileges::default());
    let code =
        fingerprints(request, config.plugin.keys().chain(config.mcp.keys()).cloned().collect());
    lines.extend(code.iter().filter_map(Fingerprint::summary));
    code.into_iter().for_each(|code| mark.set_code(code));
    mark.clear_sources();
    let lock = read_lock(request, &WatchedFiles::default(), &mut Vec::new()).unwrap_or_default();
    for (name, pin) in lock.plugin {
        mark.add_source(&pin.source);
        lines.push(format!("the source that {LOCK_NAME} has for `{name}`"));
    }
    mark.write(project).map(|()| lines)
}

/// The project's trust mark, if it has one. Fails if the config has privileges that are not
/// trusted.
pub fn check(request: &LoadRequest) -> Result<Option<TrustMark>, Untrusted> {
    TrustMark::covering(&request.project, &privileges(request))
}

/// Refuses a config that was found in the current folder, unless it is trusted.
pub fn require(request: &LoadRequest) -> Result<(), LoadError> {
    require_for(request, &discover_quietly(request).found).map(drop)
}

/// Like [`require`], with the plugins already discovered. Returns the mark their code must match.
pub fn require_for(request: &LoadRequest, found: &[Found]) -> Result<Option<TrustMark>, LoadError> {
    let project = &request.project;
    if !project.config.is_found() {
        return Ok(None);
    }
    let mark = TrustMark::covering(project, &Privileges::of(project, outside(request, found)));
    mark.map_err(|untrusted| Problem::error(untrusted).at(project.config.path()).into())
}

pub(super) fn privileges(request: &LoadRequest) -> Privileges {
    Privileges::of(&request.project, outside(request, &discover_quietly(request).found))
}

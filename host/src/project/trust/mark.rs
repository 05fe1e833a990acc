//! The trust mark: a file in the data folder that records what the user trusted.

use std::{collections::BTreeSet, fs, io};

use serde::{Deserialize, Serialize};

use super::{Fingerprint, Privileges};
use crate::{files, grant::Withheld, plugin::masked::HIDDEN, project::Project};

#[derive(Default, Serialize, Deserialize)]
pub struct TrustMark {
    pub privileges: Privileges,
    pub code: Vec<Fingerprint>,
    /// Digests of the sources that the user has added or trusted, which `update` may follow.
    sources: BTreeSet<String>,
}

/// A config that was never trusted, or now allows more than was trusted.
#[derive(Debug, thiserror::Error)]
#[error("this config was found here, so it may be someone else's, and you have not trusted {}:\n{}\n{}If that is what you want, run `toolcrib trust`",
    if *.has_changed { "it since it changed. What is new" } else { "it. It holds" },
    .privileges.join("\n"),
    if .privileges.iter().any(|line| line.contains(HIDDEN)) { "Values that may be secret are left out, so read them in the file. " } else { "" })]
#[non_exhaustive]
pub struct Untrusted {
    /// What the user is asked to trust, a line for each, without any value that may be secret.
    pub privileges: Vec<String>,
    /// Whether an earlier version of the config was trusted.
    pub has_changed: bool,
}

impl TrustMark {
    /// A mark that cannot be read counts as none, so the user is asked again.
    pub fn read(project: &Project) -> Option<Self> {
        serde_json::from_slice(&fs::read(project.trust_mark_path().ok()?).ok()?).ok()
    }

    pub fn write(&self, project: &Project) -> io::Result<()> {
        let path = project.trust_mark_path()?;
        files::create_private_folder(path.parent().unwrap_or(&path))?;
        files::replace(&path, &serde_json::to_vec(self)?)
    }

    /// Reads the project's mark, if it has one. Fails if `privileges` allow more than was trusted.
    pub fn covering(project: &Project, privileges: &Privileges) -> Result<Option<Self>, Untrusted> {
        let (mark, nothing) = (Self::read(project), Privileges::default());
        let trusted = mark.as_ref().map_or(&nothing, |mark| &mark.privileges);
        let privileges = privileges.not_covered_by(trusted);
        if privileges.is_empty() {
            return Ok(mark);
        }
        Err(Untrusted { privileges, has_changed: !trusted.is_empty() })
    }

    /// The first part of the code that differs from what was trusted, if any.
    pub fn change_in(&self, now: &Fingerprint) -> Option<Withheld> {
        let trusted = self.code.iter().find(|trusted| trusted.is_of_same_plugin(now));
        now.change_since(trusted)
    }

    /// Records `code` in place of any earlier code of the same plugin.
    pub fn set_code(&mut self, code: Fingerprint) {
        self.code.retain(|earlier| !earlier.is_of_same_plugin(&code));
        self.code.push(code);
    }

    pub fn add_source(&mut self, source: &str) {
        self.sources.insert(source_digest(source));
    }

    pub fn clear_sources(&mut self) {
        self.sources.clear();
    }
}

impl Project {
    /// Whether the user chose this source. One that is only in someone else's lockfile is
    /// untrusted.
    pub fn trusts_source(&self, source: &str) -> bool {
        !self.config.is_found()
            || TrustMark::read(self)
                .is_some_and(|mark| mark.sources.contains(&source_digest(source)))
    }
}

fn source_digest(source: &str) -> String {
    blake3::hash(source.as_bytes()).to_string()
}

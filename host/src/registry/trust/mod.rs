//! A config that was merely found in the current folder may be a stranger's. It counts only once
//! the user has trusted what it says (`terms`), where its paths lead (`outside`), and the code that
//! it gives rights to (`code`).

mod code;
mod limit;
mod mark;
mod outside;
#[cfg(feature = "cli")]
mod renewal;
mod shown;
mod terms;

use std::{collections::BTreeSet, io};

pub(super) use code::Fingerprint;
pub(super) use mark::Mark;
#[cfg(feature = "cli")]
pub(crate) use renewal::Renewal;
use terms::Terms;

use super::{
    Builder, LoadError, Problem,
    discover::{Found, discover},
};
use crate::{
    config::{LOCK_NAME, Lock},
    files::Inputs,
    plugin::masked::HIDDEN,
};

/// A config that has not been trusted as it now is.
#[derive(Debug, thiserror::Error)]
#[error("this config was found here, so it may be someone else's, and you have not trusted {}:\n{}\n{}If that is what you want, run `toolcrib trust`",
    if *.has_changed { "it since it changed. What is new" } else { "it. It holds" },
    .privileges.join("\n"),
    if .privileges.iter().any(|line| line.contains(HIDDEN)) { "Values that may be secret are left out, so read them in the file. " } else { "" })]
#[non_exhaustive]
pub struct Untrusted {
    /// What the user is asked to trust, a line for each, without any value that may be secret.
    pub privileges: Vec<String>,
    /// Whether it was trusted with something else.
    pub has_changed: bool,
}

impl Builder {
    /// Records that the user trusts the config, and the code that it gives rights to, as they are
    /// now. Returns what that covers.
    pub fn trust(&self) -> io::Result<Vec<String>> {
        let _alone = self.lock_project(|| {})?;
        let terms = Terms::of(self, &self.found());
        let names = self.config.plugin.keys().chain(self.config.mcp.keys()).cloned().collect();
        let mut code = self.fingerprints(&names);
        let covered: Vec<_> = code.iter().filter_map(Fingerprint::summary).collect();
        // What was trusted under another `--dir` stays so.
        let mut elsewhere = Mark::read(self).unwrap_or_default().code;
        elsewhere.retain(|old| !code.iter().any(|new| new.is_of_the_same(old)));
        code.append(&mut elsewhere);
        let pins = self
            .in_project(LOCK_NAME)
            .and_then(|path| Lock::read(&path).ok())
            .unwrap_or_default()
            .plugin;
        let sources = pins.values().map(|pin| mark::source_digest(&pin.source)).collect();
        let covered = covered
            .into_iter()
            .chain(pins.keys().map(|name| format!("the source that {LOCK_NAME} has for `{name}`")));
        let lines = terms.beyond(&Mark::default().terms).into_iter().chain(covered).collect();
        Mark { terms, code, sources }.write(self)?;
        Ok(lines)
    }

    /// Whether the config holds nothing that needs trust, or nothing beyond what was trusted.
    pub fn check_trust(&self) -> Result<(), Untrusted> {
        self.check_terms(&self.found()).map(drop)
    }

    /// Refuses a config that was merely found, unless it is trusted.
    #[cfg(feature = "http")]
    pub(crate) fn require_trust(&self) -> Result<(), LoadError> {
        self.require_trust_for(&self.found()).map(drop)
    }

    /// The same for plugins that have been found already. Returns the mark that their code has to
    /// match, if there is one.
    pub(super) fn require_trust_for(&self, found: &[Found]) -> Result<Option<Mark>, LoadError> {
        let trusted = if self.config.is_found() { self.check_terms(found) } else { Ok(None) };
        trusted.map_err(|untrusted| Problem::error(untrusted).at(self.config.path()).into())
    }

    fn check_terms(&self, found: &[Found]) -> Result<Option<Mark>, Untrusted> {
        let (mark, nothing) = (Mark::read(self), Terms::default());
        let trusted = mark.as_ref().map_or(&nothing, |mark| &mark.terms);
        let privileges = Terms::of(self, found).beyond(trusted);
        if privileges.is_empty() {
            return Ok(mark);
        }
        Err(Untrusted { privileges, has_changed: !trusted.is_empty() })
    }

    fn found(&self) -> Vec<Found> {
        discover(self, &Inputs::default(), &mut Vec::new()).0
    }

    /// A builder that reads just the plugins and servers of these names.
    fn only(&self, names: &BTreeSet<String>) -> Self {
        Self { only_plugins: Some(names.clone()), only_for: None, ..self.clone() }
    }
}

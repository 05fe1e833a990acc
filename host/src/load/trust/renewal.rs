//! Keeps a project trusted when the user changes it with a command such as `allow` or `add`.

use std::{collections::BTreeSet, io};

use super::{
    check::{check, privileges},
    code::fingerprints,
};
use crate::{load::LoadRequest, project::trust::TrustMark, tool::ConfigTable};

/// The trust state before a change to some plugins. Finishing it trusts that change, and nothing
/// that was untrusted before.
pub struct Renewal {
    /// `None` if the config was not trusted.
    mark: Option<TrustMark>,
    plugins: BTreeSet<String>,
    /// The plugins whose code had changed already, and so stays untrusted.
    pub stale: BTreeSet<ConfigTable>,
}

impl Renewal {
    /// The project has to stay locked from here to [`finish`](Self::finish).
    pub fn begin(before: &LoadRequest, plugins: impl IntoIterator<Item = String>) -> Self {
        let plugins: BTreeSet<_> = plugins.into_iter().collect();
        let mark = check(before).ok().map(Option::unwrap_or_default);
        let stale = mark.iter().flat_map(|mark| {
            fingerprints(before, plugins.clone())
                .into_iter()
                .filter(|code| mark.change_in(code).is_some())
        });
        Self { stale: stale.map(|code| code.table).collect(), mark, plugins }
    }

    /// Records that the user chose this source, as opposed to finding it in a lockfile.
    pub fn accept_source(&mut self, source: &str) {
        self.mark.iter_mut().for_each(|mark| mark.add_source(source));
    }

    pub fn finish(self, after: &LoadRequest) -> io::Result<()> {
        let Some(mut mark) = self.mark else { return Ok(()) };
        let privileges = privileges(after);
        // If the config still needs no trust, record no terms, so that later edits need none
        // either.
        if !mark.privileges.is_empty() || !privileges.not_covered_by(&mark.privileges).is_empty() {
            mark.privileges = privileges;
        }
        let code = fingerprints(after, self.plugins).into_iter();
        code.filter(|code| !self.stale.contains(&code.table)).for_each(|code| mark.set_code(code));
        mark.write(&after.project)
    }
}

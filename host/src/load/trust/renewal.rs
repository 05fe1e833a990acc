//! Carries trust over a change that the user makes with one of Toolcrib's own commands.

use std::{collections::BTreeSet, io};

use super::{
    check::{check, terms},
    code::fingerprints,
};
use crate::{load::LoadRequest, project::trust::Mark, tool::ConfigTable};

/// What was trusted before a change to some plugins. The change never makes anything else trusted.
pub struct Renewal {
    /// `None` if the config was not trusted.
    mark: Option<Mark>,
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

    /// Records that the user has fetched from this source on purpose.
    pub fn accept_source(&mut self, source: &str) {
        self.mark.iter_mut().for_each(|mark| mark.add_source(source));
    }

    pub fn finish(self, after: &LoadRequest) -> io::Result<()> {
        let Some(mut mark) = self.mark else { return Ok(()) };
        let terms = terms(after);
        // A config that has never needed trust stays free to change.
        if !mark.terms.is_empty() || !terms.beyond(&mark.terms).is_empty() {
            mark.terms = terms;
        }
        let code = fingerprints(after, self.plugins).into_iter();
        code.filter(|code| !self.stale.contains(&code.table)).for_each(|code| mark.set_code(code));
        mark.write(&after.project)
    }
}

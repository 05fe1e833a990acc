//! Carries trust over a change that the user makes with one of Toolcrib's own commands.

use std::{collections::BTreeSet, io};

use super::{Mark, Terms, mark::source_digest};
use crate::registry::Builder;

/// What was trusted before a change to some plugins. The change never makes anything else trusted.
pub struct Renewal {
    /// `None` if the config was not trusted.
    mark: Option<Mark>,
    plugins: BTreeSet<String>,
    /// The tables of those of the plugins whose code had changed already.
    pub stale: BTreeSet<String>,
}

impl Renewal {
    /// The project has to stay locked from here to [`finish`](Self::finish).
    pub fn begin(before: &Builder, plugins: impl IntoIterator<Item = String>) -> Self {
        let plugins = plugins.into_iter().collect();
        let mark = before.check_terms(&before.found()).ok().map(Option::unwrap_or_default);
        let stale = mark.iter().flat_map(|mark| {
            before.fingerprints(&plugins).into_iter().filter(|code| mark.change_in(code).is_some())
        });
        Self { stale: stale.map(|code| code.table).collect(), mark, plugins }
    }

    /// Records that the user has fetched from this source on purpose.
    pub fn accept_source(&mut self, source: &str) {
        self.mark.iter_mut().for_each(|mark| _ = mark.sources.insert(source_digest(source)));
    }

    pub fn finish(self, after: &Builder) -> io::Result<()> {
        let Some(mut mark) = self.mark else { return Ok(()) };
        let terms = Terms::of(after, &after.found());
        // A config that has never needed trust stays free to change.
        if !mark.terms.is_empty() || !terms.beyond(&mark.terms).is_empty() {
            mark.terms = terms;
        }
        for code in after.fingerprints(&self.plugins) {
            if !self.stale.contains(&code.table) {
                mark.code.retain(|earlier| !earlier.is_of_the_same(&code));
                mark.code.push(code);
            }
        }
        mark.write(after)
    }
}

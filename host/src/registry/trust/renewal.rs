//! Carries trust over a change that the user makes with one of Toolcrib's own commands.

use std::{collections::BTreeSet, io};

use super::{Mark, Terms};
use crate::registry::Builder;

/// What was trusted before a change to some plugins. The change never makes anything else trusted.
pub struct Renewal {
    /// `None` if the config was not trusted.
    mark: Option<Mark>,
    had_a_mark: bool,
    plugins: BTreeSet<String>,
    /// The tables of those of the plugins whose code had changed already.
    pub stale: BTreeSet<String>,
}

impl Renewal {
    /// The project has to stay locked from here to [`finish`](Self::finish).
    pub fn begin(before: &Builder, plugins: impl IntoIterator<Item = String>) -> Self {
        let plugins = plugins.into_iter().collect();
        let checked = before.check_terms(&before.found()).ok();
        let had_a_mark = matches!(checked, Some(Some(_)));
        let mark = checked.map(Option::unwrap_or_default);
        let stale = mark.iter().flat_map(|mark| {
            let code = before.fingerprints(&plugins).into_iter();
            code.filter(|(table, code)| mark.change_in(table, code).is_some())
        });
        Self { stale: stale.map(|(table, _)| table).collect(), mark, had_a_mark, plugins }
    }

    pub fn finish(self, after: &Builder) -> io::Result<()> {
        let Some(mut mark) = self.mark else { return Ok(()) };
        mark.terms = Terms::of(after, &after.found());
        if !self.had_a_mark && mark.terms.beyond(&Terms::default()).is_empty() {
            return Ok(());
        }
        let code = after.fingerprints(&self.plugins).into_iter();
        mark.code.extend(code.filter(|(table, _)| !self.stale.contains(table)));
        mark.write(after)
    }
}

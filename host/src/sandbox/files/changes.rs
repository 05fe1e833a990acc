//! The changes to files that one call has under way.

use std::{
    collections::HashSet,
    fs::File,
    io,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{draft::Draft, resolve::Place, turn::Turn};
use crate::tool::Failure;

/// Dropping this discards the drafts, and then ends the turn.
#[derive(Default)]
pub struct Changes {
    drafts: Vec<OpenDraft>,
    /// The files that this call has made.
    pub created: HashSet<PathBuf>,
    /// The first file that could not be saved.
    unsaved: Option<Failure>,
    pub turn: Option<Turn>,
}

struct OpenDraft {
    draft: Draft,
    /// The guest's handle, which its descriptor and its streams share.
    handle: Weak<File>,
    damage: Damage,
}

/// Set when a write to a draft fails. Such a draft is never published.
#[derive(Clone, Default)]
pub struct Damage(Arc<AtomicBool>);

impl Damage {
    pub fn note<T, E>(&self, written: Result<T, E>) -> Result<T, E> {
        written.inspect_err(|_| self.0.store(true, Ordering::Relaxed))
    }
}

impl Changes {
    pub fn add(&mut self, draft: Draft, handle: &Arc<File>) {
        let (handle, damage) = (Arc::downgrade(handle), Damage::default());
        self.drafts.push(OpenDraft { draft, handle, damage });
    }

    /// Where to note a failed write to `file`. For a file that is no draft, nobody reads the note.
    pub fn damage_of(&self, file: &Arc<File>) -> Damage {
        self.drafts
            .iter()
            .find(|open| open.is(file))
            .map(|open| open.damage.clone())
            .unwrap_or_default()
    }

    pub fn has_drafts(&self) -> bool {
        !self.drafts.is_empty()
    }

    pub fn has_closed_drafts(&self) -> bool {
        self.drafts.iter().any(OpenDraft::is_closed)
    }

    pub fn publish_closed(&mut self) {
        self.publish_where(OpenDraft::is_closed);
    }

    pub fn publish_file(&mut self, file: &Arc<File>) {
        self.publish_where(|open| open.is(file));
    }

    pub fn publish_under(&mut self, folder: &Place) {
        let folder = folder.absolute();
        self.publish(|draft| draft.path().starts_with(&folder));
    }

    pub fn draft_at(&self, place: &Place) -> Option<&Draft> {
        self.open_at(place).map(|open| &open.draft)
    }

    /// The guest's own handle to the draft for `place`.
    pub fn handle_at(&self, place: &Place) -> Option<Arc<File>> {
        self.open_at(place)?.handle.upgrade()
    }

    fn open_at(&self, place: &Place) -> Option<&OpenDraft> {
        self.drafts.iter().find(|open| open.draft.path() == place.absolute())
    }

    pub fn reveal(&mut self, is_chosen: impl Fn(&Draft) -> bool) -> io::Result<()> {
        let drafts = self.drafts.iter_mut().map(|open| &mut open.draft);
        drafts.filter(|draft| is_chosen(draft)).try_for_each(Draft::reveal)
    }

    pub fn spoil_drafts(&self) {
        self.drafts.iter().for_each(|open| open.damage.0.store(true, Ordering::Relaxed));
    }

    /// Publishes the chosen drafts. The guest can go on writing to one that is still open, in place.
    pub fn publish(&mut self, is_chosen: impl Fn(&Draft) -> bool) {
        self.publish_where(|open| is_chosen(&open.draft));
    }

    fn publish_where(&mut self, is_chosen: impl Fn(&OpenDraft) -> bool) {
        for OpenDraft { draft, damage, .. } in self.drafts.extract_if(.., |open| is_chosen(open)) {
            let path = draft.path();
            let saved = if damage.0.load(Ordering::Relaxed) {
                Err("the plugin could not finish writing it".to_owned())
            } else {
                draft.publish().map_err(|error| error.to_string())
            };
            if let Err(why) = saved {
                let words = format!("{} was not saved, and is as it was: {why}", path.display());
                self.unsaved.get_or_insert(Failure::Failed(words));
            }
        }
    }

    /// Closing a file gives a guest no error, so the host has to fail the call in its place.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.unsaved.take()
    }
}

impl OpenDraft {
    fn is(&self, file: &Arc<File>) -> bool {
        self.handle.as_ptr() == Arc::as_ptr(file)
    }

    fn is_closed(&self) -> bool {
        self.handle.strong_count() == 0
    }
}

//! The file changes that one call has in progress.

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

use super::{draft::Draft, locks::WriteLockGuard, resolve::RootedPath};
use crate::tool::Failure;

/// Field order matters: on drop, the drafts are discarded before the write locks are released.
#[derive(Default)]
pub struct FileChanges {
    drafts: Vec<OpenDraft>,
    /// The files that this call has created.
    pub created: HashSet<PathBuf>,
    /// The error for the first file that could not be saved.
    unsaved: Option<Failure>,
    pub lock_guard: Option<WriteLockGuard>,
}

struct OpenDraft {
    draft: Draft,
    /// The file that the guest's descriptor and streams share. The draft is closed once they are
    /// all dropped.
    handle: Weak<File>,
    failure_flag: WriteFailureFlag,
}

/// Set when a write to a draft fails. Such a draft is never published.
#[derive(Clone, Default)]
pub struct WriteFailureFlag(Arc<AtomicBool>);

impl WriteFailureFlag {
    pub fn set_on_error<T, E>(&self, written: Result<T, E>) -> Result<T, E> {
        written.inspect_err(|_| self.0.store(true, Ordering::Relaxed))
    }
}

impl FileChanges {
    pub fn add(&mut self, draft: Draft, handle: &Arc<File>) {
        let (handle, failure_flag) = (Arc::downgrade(handle), WriteFailureFlag::default());
        self.drafts.push(OpenDraft { draft, handle, failure_flag });
    }

    /// The flag to set when a write to `file` fails. If `file` is not a draft, returns a dummy flag
    /// that nothing reads.
    pub fn failure_flag_of(&self, file: &Arc<File>) -> WriteFailureFlag {
        self.drafts
            .iter()
            .find(|open| open.is(file))
            .map(|open| open.failure_flag.clone())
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

    pub fn publish_under(&mut self, folder: &RootedPath) {
        let folder = folder.absolute();
        self.publish(|draft| draft.path().starts_with(&folder));
    }

    pub fn draft_at(&self, place: &RootedPath) -> Option<&Draft> {
        self.open_at(place).map(|open| &open.draft)
    }

    /// The file handle that the guest holds to the draft for `place`.
    pub fn handle_at(&self, place: &RootedPath) -> Option<Arc<File>> {
        self.open_at(place)?.handle.upgrade()
    }

    fn open_at(&self, place: &RootedPath) -> Option<&OpenDraft> {
        self.drafts.iter().find(|open| open.draft.path() == place.absolute())
    }

    pub fn reveal(&mut self, is_chosen: impl Fn(&Draft) -> bool) -> io::Result<()> {
        let drafts = self.drafts.iter_mut().map(|open| &mut open.draft);
        drafts.filter(|draft| is_chosen(draft)).try_for_each(Draft::reveal)
    }

    pub fn invalidate_drafts(&self) {
        self.drafts.iter().for_each(|open| open.failure_flag.0.store(true, Ordering::Relaxed));
    }

    /// Publishes the drafts that match `is_chosen`. If one is still open, the guest's later writes
    /// go directly to the published file.
    pub fn publish(&mut self, is_chosen: impl Fn(&Draft) -> bool) {
        self.publish_where(|open| is_chosen(&open.draft));
    }

    fn publish_where(&mut self, is_chosen: impl Fn(&OpenDraft) -> bool) {
        for OpenDraft { draft, failure_flag, .. } in
            self.drafts.extract_if(.., |open| is_chosen(open))
        {
            let path = draft.path();
            let saved = if failure_flag.0.load(Ordering::Relaxed) {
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

    /// Takes the first save error. Closing a file cannot return an error to the guest, so the host
    /// fails the call instead.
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

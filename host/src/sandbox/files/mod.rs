//! A guest's files. wasmtime keeps every path inside the folder that it starts from. This adds
//! closed files, whole saves, turns between calls, bounds on writing and on open files, and a
//! record of what was refused.

mod blocking;
mod changes;
mod descriptor;
mod disk;
mod draft;
mod preopens;
mod resolve;
mod stream;
mod turn;

use std::{
    collections::HashMap,
    fs::File,
    io, mem,
    sync::{Arc, Weak},
};

pub use preopens::Preopens;
use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::{
    filesystem::{Descriptor, WasiFilesystemCtxView},
    p2::{
        FsError, FsResult,
        bindings::filesystem::{self as wasi, types::ErrorCode},
    },
};

use self::{
    changes::Changes,
    disk::Disk,
    resolve::{GuestPath, Place},
};
use super::{
    access::{Access, Ledger},
    state::State,
};
use crate::{
    grant::{Grants, Intent, Refusal},
    tool::{Failure, PassedOver, Report},
};

const MAX_OPEN: usize = 64;

pub fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasi::types::add_to_linker::<_, HasFiles>(linker, State::files)?;
    wasi::preopens::add_to_linker::<_, HasFiles>(linker, State::files)
}

struct HasFiles;

impl HasData for HasFiles {
    type Data<'a> = Files<'a>;
}

/// What one instance has open.
#[derive(Default)]
pub struct OpenFiles {
    /// A stream keeps its file open after the descriptor is dropped, so these watch the files themselves.
    /// Each comes with whether it was opened to write.
    files: Vec<(Weak<File>, bool)>,
    /// Where each open folder is, by the guest's handle to it.
    folders: HashMap<u32, Place>,
    /// The folder of each listing, which holds all of that folder's names in memory.
    listings: HashMap<u32, Place>,
    /// The name of each mount, by the guest's handle to it.
    mounts: HashMap<u32, String>,
    changes: Changes,
    passed_over: PassedOver,
    /// Whether a path has been missed under the mount `.`, where it may have been meant as absolute.
    missed_a_path: bool,
    is_waiting_for_turn: bool,
}

impl OpenFiles {
    pub fn has_drafts(&self) -> bool {
        self.changes.has_drafts()
    }

    pub fn has_closed_drafts(&self) -> bool {
        self.changes.has_closed_drafts()
    }

    /// Keeps every open draft from being published.
    pub fn spoil_drafts(&self) {
        self.changes.spoil_drafts();
    }

    /// Why the call has failed whatever the guest says, if a file could not be saved.
    pub fn take_failure(&mut self) -> Option<Failure> {
        self.changes.take_failure()
    }

    /// Discards the drafts of a call that was stopped, and ends its turn.
    pub fn end_call(&mut self, grants: &Grants, report: &mut Report) {
        self.changes = Changes::default();
        report.passed_over = mem::take(&mut self.passed_over);
        if mem::take(&mut self.is_waiting_for_turn) {
            report.hints.push(Refusal::Turn);
        }
        if mem::take(&mut self.missed_a_path) {
            report.hints.push(Refusal::of_path(grants, false));
        }
    }
}

pub struct Files<'a> {
    pub wasi: WasiFilesystemCtxView<'a>,
    pub open: &'a mut OpenFiles,
    pub access: &'a Arc<Access>,
    pub ledger: &'a Arc<Ledger>,
    pub only_reads: bool,
}

impl Files<'_> {
    /// Saves each file that the guest has closed.
    pub async fn publish_closed(&mut self) -> FsResult<()> {
        self.with_changes(Changes::publish_closed).await
    }

    /// Saves the files that the guest left open when it returned.
    pub async fn publish_all(&mut self) -> FsResult<()> {
        self.with_changes(|changes| changes.publish(|_| true)).await
    }

    fn refuse(&self, refusal: Refusal) -> FsError {
        self.ledger.refuse(refusal);
        ErrorCode::NotPermitted.into()
    }

    /// Lets an operation on `descriptor` go ahead, or records why not.
    fn admit(&self, descriptor: &Resource<Descriptor>, intent: Intent) -> FsResult<()> {
        let is_writable = match self.wasi.table.get(descriptor) {
            Ok(Descriptor::File(file)) => Some(!file.perms.write_not_permitted()),
            Ok(Descriptor::Dir(folder)) => Some(!folder.perms.write_not_permitted()),
            // This is the stand-in for all that is not granted.
            Err(_) => None,
        };
        self.admit_to(is_writable, intent)
    }

    /// `is_writable` is `None` for what is not granted at all.
    fn admit_to(&self, is_writable: Option<bool>, intent: Intent) -> FsResult<()> {
        let changes = intent != Intent::Read;
        match is_writable {
            Some(_) if changes && self.only_reads => Err(self.refuse(Refusal::WriteByReader)),
            Some(is_writable) if is_writable || !changes => Ok(()),
            _ => Err(self.refuse(Refusal::of_path(&self.access.grants, changes))),
        }
    }

    /// Readies a path from `folder`. A call that can change files there first waits for its turn,
    /// even to read, since what it writes may depend on that.
    async fn locate(
        &mut self,
        folder: Resource<Descriptor>,
        path: String,
        follows: bool,
        intent: Intent,
    ) -> FsResult<GuestPath> {
        let (folder, path) = self.route(folder, path);
        let from = self.open.folders.get(&folder.rep()).cloned();
        if from.is_none() && self.wasi.table.get(&folder).is_ok() {
            return Err(ErrorCode::NotDirectory.into());
        }
        self.admit_to(from.as_ref().map(|from| from.root.is_writable), intent)?;
        let from = from.ok_or(ErrorCode::BadDescriptor)?;
        if from.root.is_writable && !self.only_reads && self.open.changes.turn.is_none() {
            self.open.is_waiting_for_turn = true;
            let turn = self.access.preopens.turns.wait().await;
            self.open.is_waiting_for_turn = false;
            self.open.changes.turn = Some(turn?);
        }
        Ok(GuestPath { from, path, follows, intent })
    }

    /// Runs an operation off the async threads, so that a slow disk holds up no other call.
    async fn on_disk<T: Send + 'static>(
        &mut self,
        operation: impl FnOnce(&mut Disk) -> FsResult<T> + Send + 'static,
    ) -> FsResult<T> {
        let changes = mem::take(&mut self.open.changes);
        let mut disk = Disk { access: self.access.clone(), ledger: self.ledger.clone(), changes };
        let running = tokio::task::spawn_blocking(move || (operation(&mut disk), disk.changes));
        let (result, changes) =
            running.await.map_err(|error| FsError::trap(io::Error::from(error)))?;
        self.open.changes = changes;
        if let Some(ErrorCode::NoEntry) = result.as_ref().err().and_then(FsError::downcast_ref) {
            self.open.missed_a_path |= self.access.preopens.has_current_folder();
        }
        result
    }

    async fn with_changes(
        &mut self,
        operation: impl FnOnce(&mut Changes) + Send + 'static,
    ) -> FsResult<()> {
        self.on_disk(|disk| {
            operation(&mut disk.changes);
            Ok(())
        })
        .await
    }

    fn charge(&self, bytes: u64) -> FsResult<()> {
        if self.ledger.may_write(bytes) { Ok(()) } else { Err(ErrorCode::Quota.into()) }
    }

    /// Counts the hole that is left by making a file `length` long, or by writing there.
    fn charge_for_hole(&self, descriptor: &Resource<Descriptor>, length: u64) -> FsResult<()> {
        match self.wasi.table.get(descriptor)? {
            Descriptor::File(file) if length > 0 => {
                self.charge(length.saturating_sub(file.file.metadata()?.len()))
            }
            _ => Ok(()),
        }
    }

    fn make_room(&mut self) -> FsResult<()> {
        self.open.files.retain(|(file, _)| file.strong_count() > 0);
        if self.open.files.len() >= MAX_OPEN || self.open.listings.len() >= MAX_OPEN {
            return Err(self.refuse(Refusal::OpenFiles(MAX_OPEN)));
        }
        Ok(())
    }
}

//! A guest's files. wasmtime keeps every path inside the folder that it starts from; this adds
//! what it leaves out: no links or special files, bounds on writing and on open files, and a
//! record of what was refused.

mod descriptor;
mod preopens;
mod stream;

use std::{
    collections::HashMap,
    fs::File,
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

use super::{
    access::{Access, Ledger},
    state::State,
};
use crate::grant::Refusal;

const MAX_OPEN: usize = 64;
/// What a new file or folder counts as, so that empty ones cannot fill a disk.
const ENTRY_BYTES: u64 = 4096;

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
    files: Vec<Weak<File>>,
    /// Each listing holds all of a folder's names in memory.
    listings: usize,
    /// The name of each mount, by the guest's handle to it.
    mounts: HashMap<u32, String>,
    /// Whether a path has been missed under the mount `.`, where it may have been meant as absolute.
    pub missed_a_path: bool,
}

pub struct Files<'a> {
    pub wasi: WasiFilesystemCtxView<'a>,
    pub open: &'a mut OpenFiles,
    pub access: &'a Access,
    pub ledger: &'a Arc<Ledger>,
    pub only_reads: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    Read,
    Write,
}

impl Files<'_> {
    fn refuse(&self, refusal: Refusal) -> FsError {
        self.ledger.refuse(refusal);
        ErrorCode::NotPermitted.into()
    }

    fn refuse_path(&self, intent: Intent) -> FsError {
        self.refuse(Refusal::of_path(&self.access.grants, intent == Intent::Write))
    }

    /// Lets an operation on `descriptor` go ahead, or records why not.
    fn admit(&self, descriptor: &Resource<Descriptor>, intent: Intent) -> FsResult<()> {
        let permissions = match self.wasi.table.get(descriptor) {
            Ok(Descriptor::File(file)) => file.perms,
            Ok(Descriptor::Dir(folder)) => folder.perms,
            // This is the stand-in for all that is not granted.
            Err(_) => return Err(self.refuse_path(intent)),
        };
        match intent {
            Intent::Write if self.only_reads => Err(self.refuse(Refusal::WriteByReader)),
            Intent::Write if permissions.write_not_permitted() => Err(self.refuse_path(intent)),
            _ => Ok(()),
        }
    }

    /// Records a path that wasmtime refused because it leads out of its folder.
    fn watch<T>(&mut self, intent: Intent, result: FsResult<T>) -> FsResult<T> {
        match result.as_ref().err().and_then(FsError::downcast_ref) {
            Some(ErrorCode::NotPermitted) => return Err(self.refuse_path(intent)),
            Some(ErrorCode::NoEntry) => {
                self.open.missed_a_path |= self.access.preopens.has_current_folder()
            }
            _ => {}
        }
        result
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
        self.open.files.retain(|file| file.strong_count() > 0);
        if self.open.files.len() >= MAX_OPEN || self.open.listings >= MAX_OPEN {
            return Err(self.refuse(Refusal::OpenFiles(MAX_OPEN)));
        }
        Ok(())
    }
}

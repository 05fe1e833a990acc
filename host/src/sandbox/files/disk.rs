//! Operations on paths. Each one checks its path and acts on it in one step, on a thread that may block.

use std::{
    io,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::{
    FsPerms, OpenMode,
    filesystem::{Descriptor, Dir, File, WasiFilesystemCtx, WasiFilesystemCtxView},
    p2::{
        FsError, FsResult,
        bindings::filesystem::types::{
            DescriptorFlags, DirectoryEntryStream, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
        },
    },
};

use super::{
    changes::Changes,
    draft::{self, Draft},
    resolve::{GuestPath, Place, Resolved},
};
use crate::{
    grant::{Intent, Refusal},
    sandbox::access::{Access, Ledger},
};

/// What a new file or folder counts as, so that empty ones cannot fill a disk.
const ENTRY_BYTES: u64 = 4096;
/// A folder is moved only after all that it holds has been checked, which cannot be cancelled.
const MAX_MOVED_ENTRIES: usize = 100_000;

/// All that an operation needs. It is lent to the blocking thread, so a call that is stopped
/// meanwhile keeps its turn until the operation has ended.
pub struct Disk {
    pub access: Arc<Access>,
    pub ledger: Arc<Ledger>,
    pub changes: Changes,
}

impl Disk {
    pub fn refuse(&self, refusal: Refusal) -> FsError {
        self.ledger.refuse(refusal);
        ErrorCode::NotPermitted.into()
    }

    /// Resolves a path, and lets the guest find there what it has written so far.
    pub fn find(&mut self, path: GuestPath) -> FsResult<Resolved> {
        let mut found = self.resolve(path)?;
        let path = found.place.absolute();
        if self.changes.publish(|draft| draft.path() == path) {
            found.kind = found.place.kind();
        }
        Ok(found)
    }

    pub fn open(
        &mut self,
        path: GuestPath,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<(Descriptor, Place)> {
        let Resolved { place, kind } = self.find(path)?;
        let is_new = kind.is_none() && how.contains(OpenFlags::CREATE);
        if is_new {
            self.charge_for_entry()?;
            self.changes.created.insert(place.absolute());
        } else if kind.is_some_and(|kind| !(kind.is_file() || kind.is_dir() || kind.is_symlink())) {
            // Opening a named pipe would hold a thread for ever.
            return Err(self.refuse(Refusal::SpecialFile));
        }

        let is_rewritten = how | OpenFlags::CREATE == OpenFlags::CREATE | OpenFlags::TRUNCATE;
        if is_rewritten && (is_new || kind.is_some_and(|kind| kind.is_file())) {
            let (draft, file) = Draft::beside(place.clone(), !is_new)?;
            let can_read = flags.contains(DescriptorFlags::READ);
            let mode = if can_read { OpenMode::all() } else { OpenMode::WRITE };
            let file = File::new(file, FsPerms::ReadWrite, mode, false);
            self.changes.add(draft, &file.file);
            return Ok((Descriptor::File(file), place));
        }

        let mut opened = in_wasmtime(&place, async |wasi, root, path| {
            let opened = wasi.open_at(root, PathFlags::empty(), path, how, flags).await?;
            Ok(wasi.table.delete(opened)?)
        })?;
        if let (Descriptor::File(file), true) =
            (&opened, how.contains(OpenFlags::EXCLUSIVE) && is_new)
        {
            self.changes.add(Draft::in_place(place.clone(), file.file.try_clone()?), &file.file);
        }
        // Even a descriptor that was opened to read can set a file's dates.
        if self.access.grants.permit_path(&place.absolute(), Intent::Write).is_err() {
            match &mut opened {
                Descriptor::File(file) => file.perms = FsPerms::ReadOnly,
                Descriptor::Dir(folder) => folder.perms = FsPerms::ReadOnly,
            }
        }
        Ok((opened, place))
    }

    pub fn list(&mut self, path: GuestPath) -> FsResult<(DirectoryEntryStream, Place)> {
        let Resolved { place, kind } = self.resolve(path)?;
        if kind.is_some_and(|kind| !kind.is_dir()) {
            return Err(ErrorCode::NotDirectory.into());
        }
        let folder = place.absolute();
        self.changes.publish(|draft| draft.path().parent() == Some(&folder));
        let folder = place.root.dir.open_dir(place.path())?;
        let folder = Dir::new(folder.into_std_file(), FsPerms::ReadOnly, OpenMode::READ, true);
        let entries = in_wasmtime(&place, async |wasi, _, _| {
            let folder = wasi.table.push(Descriptor::Dir(folder))?;
            let entries = wasi.read_directory(folder).await?;
            Ok(wasi.table.delete(entries)?)
        })?;
        Ok((entries, place))
    }

    pub fn create_folder(&mut self, path: GuestPath) -> FsResult<()> {
        let Resolved { place, .. } = self.find(path)?;
        self.charge_for_entry()?;
        Ok(place.root.dir.create_dir(place.path())?)
    }

    pub fn remove_folder(&mut self, path: GuestPath) -> FsResult<()> {
        let Resolved { place, .. } = self.find(path)?;
        self.changes.publish_under(&place);
        Ok(place.root.dir.remove_dir(place.path())?)
    }

    pub fn rename(&mut self, from: GuestPath, to: GuestPath) -> FsResult<()> {
        let (from, to) = (self.find(from)?, self.find(to)?);
        let (source, target) = (&from.place, &to.place);
        match from.kind {
            // A link that is moved is a new link to whoever follows it from outside the sandbox.
            Some(kind) if kind.is_symlink() => return Err(self.refuse(Refusal::Link)),
            Some(kind) if kind.is_dir() => {
                self.changes.publish_under(source);
                self.permit_moving_contents(source, target)?;
            }
            // The guest is saving by way of a temporary file, and WASI gives it no `chmod`.
            Some(_)
                if to.kind.is_some_and(|kind| kind.is_file())
                    && self.changes.created.contains(&source.absolute()) =>
            {
                let old = draft::open_to_replace(target)?;
                draft::copy_permissions(&old, &source.root.dir.open(source.path())?.into_std())?;
            }
            _ => {}
        }
        Ok(source.root.dir.rename(source.path(), &target.root.dir, target.path())?)
    }

    /// Moving a folder must not take anything out of a closed place, or put anything in one.
    fn permit_moving_contents(&self, source: &Place, target: &Place) -> FsResult<()> {
        let (mut pending, mut seen) = (vec![(source.clone(), target.clone())], 0);
        while let Some((source, target)) = pending.pop() {
            for entry in source.root.dir.read_dir(source.path())? {
                seen += 1;
                if seen > MAX_MOVED_ENTRIES {
                    return Err(self.refuse(Refusal::LargeMove(MAX_MOVED_ENTRIES)));
                }
                let entry = entry?;
                let [source, target] =
                    [&source, &target].map(|place| place.join(entry.file_name()));
                self.permit(&source, Intent::Remove)?;
                self.permit(&target, Intent::Remove)?;
                match entry.file_type()? {
                    kind if kind.is_symlink() => return Err(self.refuse(Refusal::Link)),
                    kind if kind.is_dir() => pending.push((source, target)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn charge_for_entry(&self) -> FsResult<()> {
        if self.ledger.may_write(ENTRY_BYTES) { Ok(()) } else { Err(ErrorCode::Quota.into()) }
    }
}

/// Runs one of wasmtime's own operations on this thread, with the root of `place` and its path from there.
pub fn in_wasmtime<T>(
    place: &Place,
    operation: impl AsyncFnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>, String) -> FsResult<T>,
) -> FsResult<T> {
    let path = place.path().to_str().ok_or(ErrorCode::IllegalByteSequence)?.to_owned();
    let (mut context, mut table) = (WasiFilesystemCtx::default(), ResourceTable::new());
    let root = table.push(Descriptor::Dir(place.root.blocking.clone()))?;
    let mut wasi = WasiFilesystemCtxView { ctx: &mut context, table: &mut table };
    match pin!(operation(&mut wasi, root, path)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(FsError::trap(io::Error::other("a blocking file operation waited"))),
    }
}

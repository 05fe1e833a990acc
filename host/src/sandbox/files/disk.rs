//! File operations that take a path. Each checks the path and acts on it within one blocking task.

use std::{
    fs, io,
    sync::{Arc, Weak},
};

use cap_std::fs::OpenOptions;
use wasmtime_wasi::{
    FsPerms, OpenMode,
    filesystem::{Descriptor, Dir, File},
    p2::{
        FsError, FsResult,
        bindings::filesystem::types::{
            DescriptorFlags, DirectoryEntryStream, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
        },
    },
};

use super::{
    blocking::{run_at, run_on},
    changes::FileChanges,
    draft::{self, Draft},
    resolve::{GuestPath, Resolved, RootedPath},
};
use crate::{
    grant::{Intent, Refusal},
    sandbox::access::{Access, CallLedger},
};

/// Bytes charged to the write limit for each new file or folder, so that empty ones cannot fill a disk.
const ENTRY_BYTES: u64 = 4096;
/// Moving a folder first checks every entry in it. That scan cannot be cancelled, so it is capped.
const MAX_MOVED_ENTRIES: usize = 100_000;

/// The state that a file operation needs. It moves to the blocking thread, so a call that is
/// cancelled meanwhile keeps its write locks until the operation ends.
pub struct Disk {
    pub access: Arc<Access>,
    pub ledger: Arc<CallLedger>,
    pub changes: FileChanges,
}

impl Disk {
    pub fn refuse(&self, refusal: Refusal) -> FsError {
        self.ledger.refuse(refusal);
        ErrorCode::NotPermitted.into()
    }

    /// Resolves a path that is about to be changed, and publishes any draft for it first.
    pub fn resolve_for_change(&mut self, path: GuestPath) -> FsResult<Resolved> {
        let mut found = self.resolve(path)?;
        if self.changes.draft_at(&found.place).is_some() {
            let path = found.place.absolute();
            self.changes.publish(|draft| draft.path() == path);
            found.kind = found.place.kind()?;
        }
        Ok(found)
    }

    /// A read-only descriptor of the draft for `place`, if there is a draft.
    pub fn draft_at(&self, place: &RootedPath, may_block: bool) -> FsResult<Option<Descriptor>> {
        let file = self.changes.draft_at(place).map(Draft::handle).transpose()?;
        Ok(file.map(|file| {
            Descriptor::File(File::new(file, FsPerms::ReadOnly, OpenMode::READ, may_block))
        }))
    }

    /// Opens a file or folder. `held` lists every file that the guest has open for writing.
    pub fn open(
        &mut self,
        path: GuestPath,
        how: OpenFlags,
        flags: DescriptorFlags,
        held: &[Weak<fs::File>],
    ) -> FsResult<(Descriptor, RootedPath)> {
        // A background write can finish, and so close a draft, between two host calls.
        self.changes.publish_closed();
        let intent = path.intent;
        let Resolved { place, kind, names_a_folder } = self.resolve(path)?;
        if let Some(draft) = self.reopen_draft(&place, intent, how)? {
            return Ok((draft, place));
        }
        let is_new = kind.is_none() && how.contains(OpenFlags::CREATE);
        if is_new && names_a_folder {
            return Err(ErrorCode::IsDirectory.into());
        } else if is_new {
            self.charge_for_entry()?;
            self.changes.created.insert(place.absolute());
        } else if kind.is_some_and(|kind| !(kind.is_file() || kind.is_dir() || kind.is_symlink())) {
            // Opening a named pipe could block the thread forever.
            return Err(self.refuse(Refusal::SpecialFile));
        }

        let is_rewritten = how | OpenFlags::CREATE == OpenFlags::CREATE | OpenFlags::TRUNCATE;
        if is_rewritten && (is_new || kind.is_some_and(|kind| kind.is_file())) {
            // Open the old file for writing first, so that a read-only file fails here and is not
            // replaced.
            let open = || place.root.dir.open_with(place.path(), OpenOptions::new().write(true));
            let old = (!is_new).then(open).transpose()?.map(cap_std::fs::File::into_std);
            // Use no draft if the guest already has this file open for writing: replacing the file
            // would lose the writes made through that handle.
            let mut held = held.iter().filter_map(Weak::upgrade);
            if !old.as_ref().is_some_and(|old| held.any(|file| draft::is_same(old, &file))) {
                return Ok((self.start_draft(&place, old.as_ref(), flags)?, place));
            }
        }

        let mut opened = run_at(&place, async |wasi, root, path| {
            let opened = wasi.open_at(root, PathFlags::empty(), path, how, flags).await?;
            Ok(wasi.table.delete(opened)?)
        })?;
        if let (Descriptor::File(file), true) =
            (&opened, is_new && how.contains(OpenFlags::EXCLUSIVE))
        {
            self.changes.add(Draft::in_place(place.clone(), file.file.try_clone()?), &file.file);
        }
        // Even a descriptor opened for reading can set timestamps, so remove that right on a path
        // that is not writable.
        if self.access.grants.permit_path(&place.absolute(), Intent::Write).is_err() {
            match &mut opened {
                Descriptor::File(file) => file.perms = FsPerms::ReadOnly,
                Descriptor::Dir(folder) => folder.perms = FsPerms::ReadOnly,
            }
        }
        Ok((opened, place))
    }

    /// Opens another descriptor of the draft for `place`, if there is a draft. The draft is
    /// published once all of its writable handles are closed.
    fn reopen_draft(
        &self,
        place: &RootedPath,
        intent: Intent,
        how: OpenFlags,
    ) -> FsResult<Option<Descriptor>> {
        let Some(shared) = self.changes.handle_at(place) else { return Ok(None) };
        if how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE) {
            return Err(ErrorCode::Exist.into());
        } else if how.contains(OpenFlags::DIRECTORY) {
            return Err(ErrorCode::NotDirectory.into());
        } else if intent == Intent::Read {
            return self.draft_at(place, false);
        } else if how.contains(OpenFlags::TRUNCATE) {
            shared.set_len(0)?;
        }
        let mut file = File::new(shared.try_clone()?, FsPerms::ReadWrite, OpenMode::all(), false);
        file.file = shared;
        Ok(Some(Descriptor::File(file)))
    }

    fn start_draft(
        &mut self,
        place: &RootedPath,
        old: Option<&fs::File>,
        flags: DescriptorFlags,
    ) -> FsResult<Descriptor> {
        let draft = match Draft::beside(place.clone(), old) {
            Err(error) if old.is_some() && error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(self.refuse(Refusal::Unreplaceable));
            }
            draft => draft?,
        };
        let can_read = flags.contains(DescriptorFlags::READ);
        let mode = if can_read { OpenMode::all() } else { OpenMode::WRITE };
        let file = File::new(draft.handle()?, FsPerms::ReadWrite, mode, false);
        self.changes.add(draft, &file.file);
        Ok(Descriptor::File(file))
    }

    pub fn list(&mut self, path: GuestPath) -> FsResult<(DirectoryEntryStream, RootedPath)> {
        let Resolved { place, .. } = self.resolve(path)?;
        let folder = place.absolute();
        self.changes.reveal(|draft| draft.path().parent() == Some(&folder))?;
        let folder = place.root.dir.open_dir(place.path())?.into_std_file();
        let folder = Descriptor::Dir(Dir::new(folder, FsPerms::ReadOnly, OpenMode::READ, true));
        let entries = run_on(folder, async |wasi, folder| {
            let entries = wasi.read_directory(folder).await?;
            Ok(wasi.table.delete(entries)?)
        })?;
        Ok((entries, place))
    }

    pub fn create_folder(&mut self, path: GuestPath) -> FsResult<()> {
        let Resolved { place, .. } = self.resolve(path)?;
        if self.changes.draft_at(&place).is_some() {
            return Err(ErrorCode::Exist.into());
        }
        self.charge_for_entry()?;
        Ok(place.root.dir.create_dir(place.path())?)
    }

    pub fn remove_folder(&mut self, path: GuestPath) -> FsResult<()> {
        if path.path.ends_with("/.") {
            return Err(ErrorCode::Invalid.into());
        }
        let Resolved { place, .. } = self.resolve(path)?;
        if self.changes.draft_at(&place).is_some() {
            return Err(ErrorCode::NotDirectory.into());
        }
        self.changes.publish_under(&place);
        Ok(place.root.dir.remove_dir(place.path())?)
    }

    pub fn rename(&mut self, from: GuestPath, to: GuestPath) -> FsResult<()> {
        let (from, to) = (self.resolve_for_change(from)?, self.resolve_for_change(to)?);
        let (source, target) = (&from.place, &to.place);
        match from.kind {
            // Moving a symlink amounts to creating one, which a program outside the sandbox might
            // follow.
            Some(kind) if kind.is_symlink() => return Err(self.refuse(Refusal::Link)),
            Some(kind) if kind.is_dir() => {
                self.changes.publish_under(source);
                self.permit_moving_contents(source, target)?;
            }
            Some(_) if to.names_a_folder => return Err(ErrorCode::NotDirectory.into()),
            // The guest is saving through a temporary file. WASI has no `chmod`, so copy the old
            // file's permissions for it.
            Some(_)
                if to.kind.is_some_and(|kind| kind.is_file())
                    && self.changes.created.contains(&source.absolute()) =>
            {
                let [old, new] = [target, source].map(|place| place.root.dir.open(place.path()));
                // A rename needs no read permission on the file that it replaces, so ignore a
                // failed open.
                if let Ok(old) = old {
                    draft::copy_permissions(&old.into_std(), &new?.into_std())?;
                }
            }
            _ => {}
        }
        Ok(source.root.dir.rename(source.path(), &target.root.dir, target.path())?)
    }

    /// Checks that moving a folder moves no symlink, and moves nothing into or out of a closed
    /// (denied) path.
    fn permit_moving_contents(&self, source: &RootedPath, target: &RootedPath) -> FsResult<()> {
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
        if self.ledger.try_charge_write(ENTRY_BYTES) {
            Ok(())
        } else {
            Err(ErrorCode::Quota.into())
        }
    }
}

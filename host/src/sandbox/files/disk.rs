//! Operations on paths. Each one checks its path and acts on it in one step, on a thread that may block.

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
    blocking::{at, on},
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

    /// Resolves a path that is about to be changed, and publishes any draft for it first.
    pub fn find(&mut self, path: GuestPath) -> FsResult<Resolved> {
        let mut found = self.resolve(path)?;
        if self.changes.draft_at(&found.place).is_some() {
            let path = found.place.absolute();
            self.changes.publish(|draft| draft.path() == path);
            found.kind = found.place.kind()?;
        }
        Ok(found)
    }

    /// A handle to read the draft for `place` with, if there is one.
    pub fn draft_at(&self, place: &Place, may_block: bool) -> FsResult<Option<Descriptor>> {
        let file = self.changes.draft_at(place).map(Draft::handle).transpose()?;
        Ok(file.map(|file| {
            Descriptor::File(File::new(file, FsPerms::ReadOnly, OpenMode::READ, may_block))
        }))
    }

    /// `held` is all that the guest has open to write.
    pub fn open(
        &mut self,
        path: GuestPath,
        how: OpenFlags,
        flags: DescriptorFlags,
        held: &[Weak<fs::File>],
    ) -> FsResult<(Descriptor, Place)> {
        // A write that ends in the background can close a draft between two calls of the host.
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
            // Opening a named pipe would hold a thread for ever.
            return Err(self.refuse(Refusal::SpecialFile));
        }

        let is_rewritten = how | OpenFlags::CREATE == OpenFlags::CREATE | OpenFlags::TRUNCATE;
        if is_rewritten && (is_new || kind.is_some_and(|kind| kind.is_file())) {
            // Opening it first keeps a read-only file as it is.
            let open = || place.root.dir.open_with(place.path(), OpenOptions::new().write(true));
            let old = (!is_new).then(open).transpose()?.map(cap_std::fs::File::into_std);
            // A draft would cut a held handle off from the file, and lose what is written through it.
            let mut held = held.iter().filter_map(Weak::upgrade);
            if !old.as_ref().is_some_and(|old| held.any(|file| draft::is_same(old, &file))) {
                return Ok((self.start_draft(&place, old.as_ref(), flags)?, place));
            }
        }

        let mut opened = at(&place, async |wasi, root, path| {
            let opened = wasi.open_at(root, PathFlags::empty(), path, how, flags).await?;
            Ok(wasi.table.delete(opened)?)
        })?;
        if let (Descriptor::File(file), true) =
            (&opened, is_new && how.contains(OpenFlags::EXCLUSIVE))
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

    /// Another handle to the draft for `place`, if it has one. The draft is published once all
    /// the handles that can write it are closed.
    fn reopen_draft(
        &self,
        place: &Place,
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
        place: &Place,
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

    pub fn list(&mut self, path: GuestPath) -> FsResult<(DirectoryEntryStream, Place)> {
        let Resolved { place, .. } = self.resolve(path)?;
        let folder = place.absolute();
        self.changes.reveal(|draft| draft.path().parent() == Some(&folder))?;
        let folder = place.root.dir.open_dir(place.path())?.into_std_file();
        let folder = Descriptor::Dir(Dir::new(folder, FsPerms::ReadOnly, OpenMode::READ, true));
        let entries = on(folder, async |wasi, folder| {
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
        let (from, to) = (self.find(from)?, self.find(to)?);
        let (source, target) = (&from.place, &to.place);
        match from.kind {
            // A link that is moved is a new link to whoever follows it from outside the sandbox.
            Some(kind) if kind.is_symlink() => return Err(self.refuse(Refusal::Link)),
            Some(kind) if kind.is_dir() => {
                self.changes.publish_under(source);
                self.permit_moving_contents(source, target)?;
            }
            Some(_) if to.names_a_folder => return Err(ErrorCode::NotDirectory.into()),
            // The guest is saving by way of a temporary file, and WASI gives it no `chmod`.
            Some(_)
                if to.kind.is_some_and(|kind| kind.is_file())
                    && self.changes.created.contains(&source.absolute()) =>
            {
                let [old, new] = [target, source].map(|place| place.root.dir.open(place.path()));
                // A rename needs no right to read the file that it replaces.
                if let Ok(old) = old {
                    draft::copy_permissions(&old.into_std(), &new?.into_std())?;
                }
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

//! `wasi:filesystem/types`, as checks around wasmtime's own.

use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::{
    filesystem::Descriptor,
    p2::{
        DynInputStream, DynOutputStream, FsError, FsResult,
        bindings::filesystem::types::{
            Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
            DirectoryEntryStream, ErrorCode, Host, HostDescriptor, HostDirectoryEntryStream,
            MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
        },
    },
};

use super::{
    ENTRY_BYTES, Files,
    Intent::{Read, Write},
    preopens::NotGranted,
    stream::Counted,
};
use crate::grant::Refusal;

type Handle = Resource<Descriptor>;

/// Operations that need nothing but the right to read, or to write, their descriptor. `at` names the
/// argument that is a path from it.
macro_rules! forward {
    ($($intent:ident $name:ident($($argument:ident: $ty:ty),*) -> $returned:ty $(, at $path:ident)?;)*) => {$(
        async fn $name(&mut self, descriptor: Handle, $($argument: $ty),*) -> FsResult<$returned> {
            $(let (descriptor, $path) = self.route(descriptor, $path);)?
            self.admit(&descriptor, $intent)?;
            let result = self.wasi.$name(descriptor, $($argument),*).await;
            self.watch($intent, result)
        }
    )*};
}

impl HostDescriptor for Files<'_> {
    forward! {
        Read advise(offset: u64, length: u64, advice: Advice) -> ();
        Read get_flags() -> DescriptorFlags;
        Read metadata_hash() -> MetadataHashValue;
        Read metadata_hash_at(flags: PathFlags, path: String) -> MetadataHashValue, at path;
        Read read(length: u64, offset: u64) -> (Vec<u8>, bool);
        Read readlink_at(path: String) -> String, at path;
        Read stat() -> DescriptorStat;
        Read stat_at(flags: PathFlags, path: String) -> DescriptorStat, at path;
        Read sync() -> ();
        Read sync_data() -> ();
        Write remove_directory_at(path: String) -> (), at path;
        Write set_times(accessed: NewTimestamp, modified: NewTimestamp) -> ();
        Write set_times_at(flags: PathFlags, path: String, accessed: NewTimestamp, modified: NewTimestamp) -> (), at path;
        Write unlink_file_at(path: String) -> (), at path;
    }

    async fn get_type(&mut self, descriptor: Handle) -> FsResult<DescriptorType> {
        // The adapter in WASI 0.1 guests asks this of every folder, and aborts at a refusal.
        if self.wasi.table.get(&Resource::<NotGranted>::new_borrow(descriptor.rep())).is_ok() {
            return Ok(DescriptorType::Directory);
        }
        self.wasi.get_type(descriptor).await
    }

    async fn open_at(
        &mut self,
        folder: Handle,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        let (folder, path) = self.route(folder, path);
        let changes = how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE)
            || flags.contains(DescriptorFlags::WRITE);
        let intent = if changes { Write } else { Read };
        self.admit(&folder, intent)?;
        self.make_room()?;
        match self.type_at(&folder, follow, &path).await {
            None if how.contains(OpenFlags::CREATE) => self.charge(ENTRY_BYTES)?,
            None
            | Some(
                DescriptorType::RegularFile
                | DescriptorType::Directory
                | DescriptorType::SymbolicLink,
            ) => {}
            // Opening a named pipe would hold a thread for ever.
            Some(_) => return Err(self.refuse(Refusal::SpecialFile)),
        }
        let opened = self.wasi.open_at(folder, follow, path, how, flags).await;
        let opened = self.watch(intent, opened)?;
        self.open.files.push(Arc::downgrade(match self.wasi.table.get(&opened)? {
            Descriptor::File(file) => &file.file,
            Descriptor::Dir(folder) => &folder.dir,
        }));
        Ok(opened)
    }

    async fn read_directory(&mut self, folder: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        self.admit(&folder, Read)?;
        self.make_room()?;
        self.wasi.read_directory(folder).await.inspect(|_| self.open.listings += 1)
    }

    async fn create_directory_at(&mut self, folder: Handle, path: String) -> FsResult<()> {
        let (folder, path) = self.route(folder, path);
        self.admit(&folder, Write)?;
        self.charge(ENTRY_BYTES)?;
        let result = self.wasi.create_directory_at(folder, path).await;
        self.watch(Write, result)
    }

    async fn rename_at(
        &mut self,
        from: Handle,
        from_path: String,
        to: Handle,
        to_path: String,
    ) -> FsResult<()> {
        let (from, from_path) = self.route(from, from_path);
        let (to, to_path) = self.route(to, to_path);
        self.admit(&from, Write)?;
        self.admit(&to, Write)?;
        // A link that is moved is a new link to whoever follows it from outside the sandbox.
        if self.type_at(&from, PathFlags::empty(), &from_path).await
            == Some(DescriptorType::SymbolicLink)
        {
            return Err(self.refuse(Refusal::Link));
        }
        let result = self.wasi.rename_at(from, from_path, to, to_path).await;
        self.watch(Write, result)
    }

    async fn link_at(
        &mut self,
        _: Handle,
        _: PathFlags,
        _: String,
        _: Handle,
        _: String,
    ) -> FsResult<()> {
        Err(self.refuse(Refusal::Link))
    }

    async fn symlink_at(&mut self, _: Handle, _: String, _: String) -> FsResult<()> {
        Err(self.refuse(Refusal::Link))
    }

    async fn set_size(&mut self, file: Handle, size: u64) -> FsResult<()> {
        self.admit(&file, Write)?;
        self.charge_for_hole(&file, size)?;
        self.wasi.set_size(file, size).await
    }

    async fn write(&mut self, file: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        self.admit(&file, Write)?;
        self.charge_for_hole(&file, offset)?;
        self.charge(bytes.len() as u64)?;
        self.wasi.write(file, bytes, offset).await
    }

    fn write_via_stream(
        &mut self,
        file: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynOutputStream>> {
        self.admit(&file, Write)?;
        self.charge_for_hole(&file, offset)?;
        let stream = self.wasi.write_via_stream(file, offset)?;
        self.counted(stream)
    }

    fn append_via_stream(&mut self, file: Handle) -> FsResult<Resource<DynOutputStream>> {
        self.admit(&file, Write)?;
        let stream = self.wasi.append_via_stream(file)?;
        self.counted(stream)
    }

    fn read_via_stream(&mut self, file: Handle, offset: u64) -> FsResult<Resource<DynInputStream>> {
        self.admit(&file, Read)?;
        self.wasi.read_via_stream(file, offset)
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        let are_granted = self.wasi.table.get(&one).is_ok() && self.wasi.table.get(&other).is_ok();
        Ok(are_granted && self.wasi.is_same_object(one, other).await?)
    }

    fn drop(&mut self, descriptor: Handle) -> wasmtime::Result<()> {
        self.open.mounts.remove(&descriptor.rep());
        if self.wasi.table.get(&descriptor).is_ok() {
            return HostDescriptor::drop(&mut self.wasi, descriptor);
        }
        self.wasi.table.delete(Resource::<NotGranted>::new_own(descriptor.rep()))?;
        Ok(())
    }
}

impl Files<'_> {
    async fn type_at(
        &mut self,
        folder: &Handle,
        follow: PathFlags,
        path: &str,
    ) -> Option<DescriptorType> {
        let stat =
            self.wasi.stat_at(Resource::new_borrow(folder.rep()), follow, path.to_owned()).await;
        stat.ok().map(|stat| stat.type_)
    }

    fn counted(
        &mut self,
        stream: Resource<DynOutputStream>,
    ) -> FsResult<Resource<DynOutputStream>> {
        let counted =
            Counted { stream: self.wasi.table.delete(stream)?, ledger: self.ledger.clone() };
        Ok(self.wasi.table.push::<DynOutputStream>(Box::new(counted))?)
    }
}

impl HostDirectoryEntryStream for Files<'_> {
    async fn read_directory_entry(
        &mut self,
        listing: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        self.wasi.read_directory_entry(listing).await
    }

    fn drop(&mut self, listing: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        HostDirectoryEntryStream::drop(&mut self.wasi, listing)
            .inspect(|()| self.open.listings -= 1)
    }
}

impl Host for Files<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        self.wasi.convert_error_code(error)
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        self.wasi.filesystem_error_code(error)
    }
}

//! Runs wasmtime's own file operations on the current thread, which has to be one that may block.

use std::{
    io,
    pin::pin,
    task::{Context, Poll, Waker},
};

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::{
    filesystem::{Descriptor, WasiFilesystemCtx, WasiFilesystemCtxView},
    p2::{FsError, FsResult, bindings::filesystem::types::ErrorCode},
};

use super::resolve::Place;

/// Runs an operation on a descriptor that was made to block, and so never waits.
pub fn on<T>(
    descriptor: Descriptor,
    operation: impl AsyncFnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>) -> FsResult<T>,
) -> FsResult<T> {
    let (mut context, mut table) = (WasiFilesystemCtx::default(), ResourceTable::new());
    let descriptor = table.push(descriptor)?;
    let mut wasi = WasiFilesystemCtxView { ctx: &mut context, table: &mut table };
    match pin!(operation(&mut wasi, descriptor)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(FsError::trap(io::Error::other("a blocking file operation waited"))),
    }
}

/// Runs an operation on the root of `place`, and its path from there.
pub fn at<T>(
    place: &Place,
    operation: impl AsyncFnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>, String) -> FsResult<T>,
) -> FsResult<T> {
    let path = place.path().to_str().ok_or(ErrorCode::IllegalByteSequence)?.to_owned();
    let root = Descriptor::Dir(place.root.blocking.clone());
    on(root, async |wasi, root| operation(wasi, root, path).await)
}

//! Runs wasmtime's async file operations synchronously. Call these only on a thread that may block.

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

use super::resolve::RootedPath;

/// Runs `operation` on a descriptor in blocking mode, whose futures complete on the first poll.
pub fn run_on<T>(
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

/// Runs `operation` with the root folder of `place` and the path relative to that root.
pub fn run_at<T>(
    place: &RootedPath,
    operation: impl AsyncFnOnce(&mut WasiFilesystemCtxView, Resource<Descriptor>, String) -> FsResult<T>,
) -> FsResult<T> {
    let path = place.path().to_str().ok_or(ErrorCode::IllegalByteSequence)?.to_owned();
    let root = Descriptor::Dir(place.root.blocking.clone());
    run_on(root, async |wasi, root| operation(wasi, root, path).await)
}

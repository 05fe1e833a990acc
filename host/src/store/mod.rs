//! Persistence: conversations, and the table of active runs on all replicas.

#[cfg(feature = "http")]
mod lock_file;
mod message;
#[cfg(feature = "http")]
pub mod replicas;
#[cfg(feature = "http")]
mod sql;
#[cfg(feature = "http")]
mod stored;
#[cfg(feature = "http")]
mod threads;

pub use message::{Attached, Message, ToolCall, is_too_deep};
#[cfg(feature = "http")]
pub use {
    sql::SqlStore,
    threads::{Store, StoreError, Thread, ThreadLock, ThreadPage},
};

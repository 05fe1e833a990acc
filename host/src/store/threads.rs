//! Conversations that outlive their runs.

use std::any::Any;

use async_trait::async_trait;
use serde::Serialize;

use super::Message;

/// What is known of a conversation, without its messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    /// Unique among all owners' threads.
    pub id: String,
    /// The agent that it began with, unless that was the default one.
    pub agent: Option<String>,
    /// The start of its first message.
    pub title: String,
    /// When it began, in milliseconds since 1970.
    pub created_at: i64,
    /// When it was last added to.
    pub updated_at: i64,
}

/// Why a store could not do as it was asked.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(#[from] pub Box<dyn std::error::Error + Send + Sync>);

/// The sole right to run or delete one thread. Dropping it gives the right up.
pub struct ThreadLock {
    _guard: Box<dyn Any + Send + Sync>,
}

impl ThreadLock {
    /// A lock that is released by dropping `guard`.
    pub fn new(guard: impl Any + Send + Sync) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

/// Keeps threads. Each belongs to an owner, and to any other it does not exist. What a method
/// writes is written whole or not at all, and outlasts a crash once the method has returned.
#[async_trait]
pub trait Store: Send + Sync {
    /// Begins a thread with these messages.
    async fn create(
        &self,
        owner: &str,
        thread: &Thread,
        messages: &[Message],
    ) -> Result<(), StoreError>;

    /// Adds messages at the time `now`, and says whether there is such a thread.
    async fn append(
        &self,
        owner: &str,
        id: &str,
        messages: &[Message],
        now: i64,
    ) -> Result<bool, StoreError>;

    /// A thread, with all of its messages.
    async fn get(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(Thread, Vec<Message>)>, StoreError>;

    /// Some of an owner's threads, starting with the one that was added to last.
    async fn list(&self, owner: &str, offset: u32, limit: u32) -> Result<Vec<Thread>, StoreError>;

    /// Removes a thread, and says whether there was one.
    async fn delete(&self, owner: &str, id: &str) -> Result<bool, StoreError>;

    /// Locks a thread against the other processes that use this store, or returns `None` if one
    /// of them has it. The thread need not exist yet. A lock must end when its process does.
    ///
    /// The default locks nothing, which suits a store that only one server uses.
    async fn try_lock(&self, _owner: &str, _id: &str) -> Result<Option<ThreadLock>, StoreError> {
        Ok(Some(ThreadLock::new(())))
    }
}

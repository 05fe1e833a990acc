//! The storage interface for threads, which are saved conversations.

use std::any::Any;

use async_trait::async_trait;
use serde::Serialize;

use super::Message;

/// A conversation's metadata, without its messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    /// Unique among all owners' threads.
    pub id: String,
    /// The agent that the thread was started with. `None` if no agent was named.
    pub agent: Option<String>,
    /// The start of its first message.
    pub title: String,
    /// When it began, in milliseconds since 1970.
    pub created_at: i64,
    /// When a message was last appended.
    pub updated_at: i64,
}

/// Some of a thread's messages, in order.
#[derive(Debug, Clone, PartialEq)]
pub struct ThreadPage {
    /// The thread that they are from.
    pub thread: Thread,
    /// At least one message, unless this page is the last.
    pub messages: Vec<Message>,
    /// Whether no message follows these.
    pub is_last: bool,
}

/// An error from a [`Store`].
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(#[from] pub Box<dyn std::error::Error + Send + Sync>);

/// An exclusive lock for running or deleting one thread. It is released on drop.
pub struct ThreadLock {
    _guard: Box<dyn Any + Send + Sync>,
}

impl ThreadLock {
    /// A lock that is released by dropping `guard`.
    pub fn new(guard: impl Any + Send + Sync) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

/// Stores threads. A thread is visible only to its owner. Each write must be atomic, and durable
/// once the method returns.
#[async_trait]
pub trait Store: Send + Sync {
    /// Creates a thread with these messages.
    async fn create(
        &self,
        owner: &str,
        thread: &Thread,
        messages: &[Message],
    ) -> Result<(), StoreError>;

    /// Appends messages and sets `updated_at` to `now`. Returns whether the thread exists.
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

    /// A thread's messages from position `start` on. Toolcrib reads threads with this, so that a
    /// long one is never in memory as a whole. A page should have about a megabyte.
    ///
    /// The default gives all the rest at once.
    async fn page(
        &self,
        owner: &str,
        id: &str,
        start: usize,
    ) -> Result<Option<ThreadPage>, StoreError> {
        Ok(self.get(owner, id).await?.map(|(thread, mut messages)| {
            messages.drain(..start.min(messages.len()));
            ThreadPage { thread, messages, is_last: true }
        }))
    }

    /// A page of an owner's threads, most recently updated first.
    async fn list(&self, owner: &str, offset: u32, limit: u32) -> Result<Vec<Thread>, StoreError>;

    /// Deletes a thread, and returns whether it existed.
    async fn delete(&self, owner: &str, id: &str) -> Result<bool, StoreError>;

    /// Locks a thread against the other processes that use this store, or returns `None` if one
    /// of them has it. The thread need not exist yet. A lock must end when its process does.
    ///
    /// The default locks nothing, which suits a store that only one server uses.
    async fn try_lock(&self, _owner: &str, _id: &str) -> Result<Option<ThreadLock>, StoreError> {
        Ok(Some(ThreadLock::new(())))
    }
}

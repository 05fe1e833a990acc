//! How many calls run at once, and how many wait.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::Failure;

/// The room for calls in one host.
#[derive(Debug, Clone)]
pub struct Slots(Arc<Room>);

/// One plugin's part of the [`Slots`]: at most half of them and half of the queue, so that no
/// one plugin can shut the others out.
#[derive(Debug)]
pub struct Share {
    own: Room,
    all: Slots,
}

#[derive(Debug)]
struct Room {
    concurrency: usize,
    queue: usize,
    running: Semaphore,
    waiting: Semaphore,
}

/// A place in a plugin's room and in the host's, held until it is dropped.
pub(super) type Place<'a> = [SemaphorePermit<'a>; 2];

impl Room {
    fn new(concurrency: usize, queue: usize) -> Self {
        let semaphore = |permits: usize| Semaphore::new(permits.min(Semaphore::MAX_PERMITS));
        Self { concurrency, queue, running: semaphore(concurrency), waiting: semaphore(queue) }
    }
}

impl Slots {
    /// Room for `concurrency` running calls, and `queue` waiting ones.
    pub fn new(concurrency: usize, queue: usize) -> Self {
        Self(Arc::new(Room::new(concurrency, queue)))
    }

    /// How many calls run at once.
    pub fn concurrency(&self) -> usize {
        self.0.concurrency
    }

    /// A share for one more plugin.
    pub fn share(&self) -> Share {
        let own = Room::new(self.0.concurrency.div_ceil(2), self.0.queue.div_ceil(2));
        Share { own, all: self.clone() }
    }
}

impl Share {
    /// A slot, if one is free now.
    pub(super) fn try_enter(&self) -> Option<Place<'_>> {
        Some([self.own.running.try_acquire().ok()?, self.all.0.running.try_acquire().ok()?])
    }

    /// Waits in turn for a slot, unless the queue is full.
    pub(super) async fn enter(&self) -> Result<Place<'_>, Failure> {
        let (own, all) = (&self.own, &self.all.0);
        let (Ok(_own), Ok(_all)) = (own.waiting.try_acquire(), all.waiting.try_acquire()) else {
            return Err(Failure::Busy);
        };
        let own = own.running.acquire().await.map_err(|_closed| Failure::Busy)?;
        let all = all.running.acquire().await.map_err(|_closed| Failure::Busy)?;
        Ok([own, all])
    }
}

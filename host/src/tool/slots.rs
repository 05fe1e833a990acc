//! How many calls run at once, and how many wait.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Failure;

/// The room for calls in one host.
#[derive(Debug)]
pub struct Slots {
    all: Arc<Room>,
    shares: Mutex<HashMap<String, Weak<Share>>>,
}

/// One plugin's part of the [`Slots`]: at most half of them and half of the queue, so that no
/// one plugin can shut the others out.
#[derive(Debug)]
pub struct Share {
    own: Room,
    all: Arc<Room>,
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
        Self { all: Arc::new(Room::new(concurrency, queue)), shares: Mutex::default() }
    }

    /// How many calls run at once.
    pub fn concurrency(&self) -> usize {
        self.all.concurrency
    }

    /// How many calls are running now, and how many are waiting.
    pub fn in_use(&self) -> (usize, usize) {
        let Room { concurrency, queue, running, waiting } = &*self.all;
        let taken = |all: usize, room: &Semaphore| {
            all.min(Semaphore::MAX_PERMITS) - room.available_permits()
        };
        (taken(*concurrency, running), taken(*queue, waiting))
    }

    /// The share of `plugin`, which all of its components and servers draw on.
    pub fn share(&self, plugin: &str) -> Arc<Share> {
        let mut shares = self.shares.lock();
        shares.get(plugin).and_then(Weak::upgrade).unwrap_or_else(|| {
            let own = Room::new(self.all.concurrency.div_ceil(2), self.all.queue.div_ceil(2));
            let share = Arc::new(Share { own, all: self.all.clone() });
            shares.insert(plugin.to_owned(), Arc::downgrade(&share));
            share
        })
    }
}

impl Share {
    /// A slot, if one is free now.
    pub(super) fn try_enter(&self) -> Option<Place<'_>> {
        Some([self.own.running.try_acquire().ok()?, self.all.running.try_acquire().ok()?])
    }

    /// Waits in turn for a slot, unless the queue is full.
    pub(super) async fn enter(&self) -> Result<Place<'_>, Failure> {
        let (own, all) = (&self.own, &*self.all);
        let (Ok(_own), Ok(_all)) = (own.waiting.try_acquire(), all.waiting.try_acquire()) else {
            return Err(Failure::Busy);
        };
        let own = own.running.acquire().await.map_err(|_closed| Failure::Busy)?;
        let all = all.running.acquire().await.map_err(|_closed| Failure::Busy)?;
        Ok([own, all])
    }
}

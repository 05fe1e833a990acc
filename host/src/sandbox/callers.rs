//! The long-lived instances of a stateful plugin, one for each caller.

use std::{
    collections::HashMap,
    sync::{Arc, Once, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

use crate::tool::{Caller, Failure};

const MAX_CALLERS: usize = 256;
/// How many of one caller's calls may wait for the caller's instance.
const MAX_WAITING: usize = 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

type InstanceCells<T> = HashMap<Caller, Arc<Mutex<InstanceCell<T>>>>;

pub type LockedCell<T> = OwnedMutexGuard<InstanceCell<T>>;

pub struct CallerInstances<T> {
    cells: Arc<parking_lot::Mutex<InstanceCells<T>>>,
    sweeper: Once,
}

/// Holds one caller's instance between calls, with the time it was last used.
pub struct InstanceCell<T>(Option<(T, Instant)>);

impl<T> InstanceCell<T> {
    /// Takes the instance out for a call. The instance is lost unless the call uses `put_back`.
    pub fn take(&mut self) -> Option<T> {
        self.0.take().map(|(instance, _)| instance)
    }

    pub fn put_back(&mut self, instance: T) {
        self.0 = Some((instance, Instant::now()));
    }
}

impl<T: Send + 'static> CallerInstances<T> {
    pub fn new() -> Self {
        Self { cells: Arc::default(), sweeper: Once::new() }
    }

    /// Locks the caller's cell, waiting for the caller's earlier calls to end.
    pub async fn lock(&self, caller: &Caller) -> Result<LockedCell<T>, Failure> {
        self.sweeper.call_once(|| _ = tokio::spawn(keep_sweeping(Arc::downgrade(&self.cells))));
        Ok(self.find_or_add(caller)?.lock_owned().await)
    }

    fn find_or_add(&self, caller: &Caller) -> Result<Arc<Mutex<InstanceCell<T>>>, Failure> {
        let mut cells = self.cells.lock();
        if let Some(cell) = cells.get(caller) {
            // The map holds one reference, the running call another, and each waiting call one.
            let has_room = Arc::strong_count(cell) < MAX_WAITING + 2;
            return has_room.then(|| cell.clone()).ok_or(Failure::TooManyWaiting(MAX_WAITING));
        }
        if cells.len() >= MAX_CALLERS {
            sweep(&mut cells);
        }
        if cells.len() >= MAX_CALLERS {
            return Err(Failure::TooManyCallers(MAX_CALLERS));
        }
        if let Some(ended) = caller.ended().cloned() {
            let (cells, caller) = (Arc::downgrade(&self.cells), caller.clone());
            tokio::spawn(async move {
                ended.cancelled().await;
                cells.upgrade().inspect(|cells| drop(cells.lock().remove(&caller)));
            });
        }
        Ok(cells.entry(caller.clone()).or_insert(Arc::new(Mutex::new(InstanceCell(None)))).clone())
    }
}

#[expect(clippy::mutable_key_type, reason = "a caller's token is hashed by its address")]
fn sweep<T>(cells: &mut InstanceCells<T>) {
    // A cell with another `Arc` reference is in use by a call, so it is kept.
    cells.retain(|_, cell| {
        Arc::get_mut(cell).is_none_or(|cell| {
            cell.get_mut().0.as_ref().is_some_and(|(_, used)| used.elapsed() < IDLE_TIMEOUT)
        })
    });
}

async fn keep_sweeping<T>(cells: Weak<parking_lot::Mutex<InstanceCells<T>>>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(cells) = cells.upgrade() else { return };
        sweep(&mut cells.lock());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_instance_is_dropped_only_when_idle() {
        let (callers, caller) = (CallerInstances::new(), Caller::default());
        callers.lock(&caller).await.unwrap().put_back(7);

        tokio::time::sleep(IDLE_TIMEOUT - SWEEP_EVERY).await;
        let busy = callers.lock(&caller).await.unwrap();
        tokio::time::sleep(IDLE_TIMEOUT * 2).await;
        drop(busy);
        let mut cell = callers.lock(&caller).await.unwrap();
        assert_eq!(cell.take(), Some(7));
        cell.put_back(8);
        drop(cell);

        tokio::time::sleep(IDLE_TIMEOUT + SWEEP_EVERY * 2).await;
        assert_eq!(callers.lock(&caller).await.unwrap().take(), None);
    }

    #[tokio::test]
    async fn new_callers_past_the_limit_are_refused_and_evict_no_instance() {
        let callers = CallerInstances::new();
        for number in 0..MAX_CALLERS {
            callers.lock(&Caller::new(number.to_string())).await.unwrap().put_back(number);
        }
        assert_eq!(
            callers.lock(&Caller::new("late")).await.err(),
            Some(Failure::TooManyCallers(MAX_CALLERS))
        );
        assert_eq!(callers.lock(&Caller::new("0")).await.unwrap().take(), Some(0));
        assert!(callers.lock(&Caller::new("late")).await.is_ok());
    }
}

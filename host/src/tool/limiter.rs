//! A semaphore whose size can change while its permits are held.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

#[derive(Debug)]
pub struct Limiter {
    free: Semaphore,
    size: Mutex<usize>,
    /// Permits held beyond `size`. That many are discarded on release instead of reused.
    excess: AtomicUsize,
}

/// Goes back to its limiter when it is dropped.
#[derive(Debug)]
pub struct Permit(Arc<Limiter>);

impl Limiter {
    pub fn new(size: usize) -> Arc<Self> {
        let size = size.min(Semaphore::MAX_PERMITS);
        Arc::new(Self { free: Semaphore::new(size), size: size.into(), excess: 0.into() })
    }

    /// Shrinking revokes no permit. It takes effect as permits are released.
    pub fn resize(&self, new: usize) {
        let (mut size, new) = (self.size.lock(), new.min(Semaphore::MAX_PERMITS));
        match new.checked_sub(*size) {
            Some(0) => {}
            Some(more) => self.release(more),
            None => self.take_without_waiting(*size - new),
        }
        *size = new;
    }

    pub fn in_use(&self) -> usize {
        let size = self.size.lock();
        (*size + self.excess.load(Relaxed)).saturating_sub(self.free.available_permits())
    }

    pub fn try_acquire(self: &Arc<Self>) -> Option<Permit> {
        self.free.try_acquire().ok()?.forget();
        Some(Permit(self.clone()))
    }

    /// Waiters are served in the order of their arrival.
    pub async fn acquire(self: &Arc<Self>) -> Permit {
        // The semaphore is never closed, so this cannot fail.
        if let Ok(permit) = self.free.acquire().await {
            permit.forget();
        }
        Permit(self.clone())
    }

    /// Takes a permit even if none is free. The next release then pays off the excess.
    pub fn acquire_over_limit(self: &Arc<Self>) -> Permit {
        self.take_without_waiting(1);
        Permit(self.clone())
    }

    fn take_without_waiting(&self, count: usize) {
        self.excess.fetch_add(count - self.free.forget_permits(count), Relaxed);
    }

    fn release(&self, count: usize) {
        let reduce = |excess: usize| (excess > 0).then(|| excess.saturating_sub(count));
        let excess = self.excess.try_update(Relaxed, Relaxed, reduce).unwrap_or(0);
        self.free.add_permits(count.saturating_sub(excess));
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.release(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_is_free_exactly_when_fewer_are_held_than_the_size() {
        let (mut random, mut size, mut held) = (fastrand::Rng::with_seed(7), 3, Vec::new());
        let limiter = Limiter::new(size);
        for _ in 0..5000 {
            match random.u8(..8) {
                0 => {
                    size = random.usize(..6);
                    limiter.resize(size);
                }
                1 => held.push(limiter.acquire_over_limit()),
                2..=3 => {
                    let permit = limiter.try_acquire();
                    assert_eq!(permit.is_some(), held.len() < size);
                    held.extend(permit);
                }
                _ => drop(held.pop()),
            }
            assert_eq!(limiter.in_use(), held.len());
        }
    }
}

//! The lasting instances of a plugin that keeps state, one for each caller.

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
const IDLE: Duration = Duration::from_secs(15 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

type Seats<T> = HashMap<Caller, Arc<Mutex<Seat<T>>>>;

pub struct Callers<T> {
    seats: Arc<parking_lot::Mutex<Seats<T>>>,
    sweeper: Once,
}

/// Where one caller's instance rests between calls.
pub struct Seat<T>(Option<(T, Instant)>);

impl<T> Seat<T> {
    /// Takes the instance out for a call. It is gone unless the call puts it back.
    pub fn take(&mut self) -> Option<T> {
        self.0.take().map(|(instance, _)| instance)
    }

    pub fn put_back(&mut self, instance: T) {
        self.0 = Some((instance, Instant::now()));
    }
}

impl<T: Send + 'static> Callers<T> {
    pub fn new() -> Self {
        Self { seats: Arc::default(), sweeper: Once::new() }
    }

    /// The caller's seat, once its earlier calls have ended.
    pub async fn seat(&self, caller: &Caller) -> Result<OwnedMutexGuard<Seat<T>>, Failure> {
        self.sweeper.call_once(|| _ = tokio::spawn(keep_sweeping(Arc::downgrade(&self.seats))));
        Ok(self.find_or_add(caller)?.lock_owned().await)
    }

    fn find_or_add(&self, caller: &Caller) -> Result<Arc<Mutex<Seat<T>>>, Failure> {
        let mut seats = self.seats.lock();
        if let Some(seat) = seats.get(caller) {
            return Ok(seat.clone());
        }
        if seats.len() >= MAX_CALLERS {
            sweep(&mut seats);
        }
        if seats.len() >= MAX_CALLERS {
            return Err(Failure::TooManyCallers(MAX_CALLERS));
        }
        if let Some(ended) = caller.ended().cloned() {
            let (seats, caller) = (Arc::downgrade(&self.seats), caller.clone());
            tokio::spawn(async move {
                ended.cancelled().await;
                seats.upgrade().inspect(|seats| drop(seats.lock().remove(&caller)));
            });
        }
        Ok(seats.entry(caller.clone()).or_insert(Arc::new(Mutex::new(Seat(None)))).clone())
    }
}

#[expect(clippy::mutable_key_type, reason = "a caller's token is hashed by its address")]
fn sweep<T>(seats: &mut Seats<T>) {
    // A seat that is shared is in use.
    seats.retain(|_, seat| {
        Arc::get_mut(seat).is_none_or(|seat| {
            seat.get_mut().0.as_ref().is_some_and(|(_, used)| used.elapsed() < IDLE)
        })
    });
}

async fn keep_sweeping<T>(seats: Weak<parking_lot::Mutex<Seats<T>>>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(seats) = seats.upgrade() else { return };
        sweep(&mut seats.lock());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_instance_is_dropped_only_when_idle() {
        let (callers, caller) = (Callers::new(), Caller::default());
        callers.seat(&caller).await.unwrap().put_back(7);

        tokio::time::sleep(IDLE - SWEEP_EVERY).await;
        let busy = callers.seat(&caller).await.unwrap();
        tokio::time::sleep(IDLE * 2).await;
        drop(busy);
        let mut seat = callers.seat(&caller).await.unwrap();
        assert_eq!(seat.take(), Some(7));
        seat.put_back(8);
        drop(seat);

        tokio::time::sleep(IDLE + SWEEP_EVERY * 2).await;
        assert_eq!(callers.seat(&caller).await.unwrap().take(), None);
    }

    #[tokio::test]
    async fn callers_are_bounded_and_none_loses_its_state_to_a_newcomer() {
        let callers = Callers::new();
        for number in 0..MAX_CALLERS {
            callers.seat(&Caller::new(number.to_string())).await.unwrap().put_back(number);
        }
        assert_eq!(
            callers.seat(&Caller::new("late")).await.err(),
            Some(Failure::TooManyCallers(MAX_CALLERS))
        );
        assert_eq!(callers.seat(&Caller::new("0")).await.unwrap().take(), Some(0));
        assert!(callers.seat(&Caller::new("late")).await.is_ok());
    }
}

//! A timeout that stands still while a person is being asked.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

#[derive(Default)]
pub struct Clock {
    /// How many questions are open.
    pauses: watch::Sender<usize>,
}

pub struct Paused<'a>(&'a Clock);

impl Clock {
    pub fn pause(&self) -> Paused<'_> {
        self.pauses.send_modify(|pauses| *pauses += 1);
        Paused(self)
    }

    /// Waits until it has run for `left`.
    pub async fn runs_for(&self, mut left: Duration) {
        let mut pauses = self.pauses.subscribe();
        loop {
            _ = pauses.wait_for(|pauses| *pauses == 0).await;
            let resumed = Instant::now();
            if tokio::time::timeout(left, pauses.changed()).await.is_err() {
                return;
            }
            left = left.saturating_sub(resumed.elapsed());
        }
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.pauses.send_modify(|pauses| *pauses -= 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_does_not_count() {
        let (clock, start, second) = (Clock::default(), Instant::now(), Duration::from_secs(1));
        let ask = async |after: u32, lasting: u32| {
            sleep(second * after).await;
            let _paused = clock.pause();
            sleep(second * lasting).await;
        };
        tokio::join!(clock.runs_for(second * 10), ask(4, 20), ask(14, 20));
        assert_eq!(start.elapsed(), second * 40);
    }
}

//! A timeout that pauses while a call waits for approval.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

#[derive(Default)]
pub struct PausableTimer {
    /// The number of pending approvals.
    pauses: watch::Sender<usize>,
}

pub struct PauseGuard<'a>(&'a PausableTimer);

impl PausableTimer {
    pub fn pause(&self) -> PauseGuard<'_> {
        self.pauses.send_modify(|pauses| *pauses += 1);
        PauseGuard(self)
    }

    /// Waits until `left` has elapsed, not counting pauses.
    pub async fn sleep_unpaused(&self, mut left: Duration) {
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

impl Drop for PauseGuard<'_> {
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
        let (timer, start, second) =
            (PausableTimer::default(), Instant::now(), Duration::from_secs(1));
        let ask = async |after: u32, lasting: u32| {
            sleep(second * after).await;
            let _paused = timer.pause();
            sleep(second * lasting).await;
        };
        tokio::join!(timer.sleep_unpaused(second * 10), ask(4, 20), ask(14, 20));
        assert_eq!(start.elapsed(), second * 40);
    }
}

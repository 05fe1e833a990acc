//! Orders the tool calls of one model reply.
//!
//! A call that writes runs alone, after all earlier calls. The reads between two writes run
//! concurrently.

use std::{mem, sync::Arc};

use crate::tool::CancellationToken;

/// Hands out positions, in the order that the model gave its calls.
#[derive(Default)]
pub struct CallOrder {
    /// Each token is cancelled once its call has ended.
    last_write: Option<CancellationToken>,
    reads_since: Vec<CancellationToken>,
}

/// One call's position among the others.
#[derive(Clone)]
pub struct Position {
    waits_for: Arc<[CancellationToken]>,
    ended: CancellationToken,
}

impl CallOrder {
    pub fn next(&mut self, writes: bool) -> Position {
        let (ended, mut waits_for) =
            (CancellationToken::new(), Vec::from_iter(self.last_write.clone()));
        if writes {
            waits_for.extend(mem::take(&mut self.reads_since));
            self.last_write = Some(ended.clone());
        } else {
            self.reads_since.push(ended.clone());
        }
        Position { waits_for: waits_for.into(), ended }
    }
}

impl Position {
    /// Waits until the call may run.
    pub async fn reached(&self) {
        for earlier in self.waits_for.iter() {
            earlier.cancelled().await;
        }
    }

    /// Marks the call as ended. Waits for earlier calls first, so that a call that is denied early
    /// does not let later calls overtake them.
    pub async fn leave(&self) {
        self.reached().await;
        self.ended.cancel();
    }
}

//! The order of the calls in one of a model's turns.
//!
//! A call that changes something runs alone, after all that the model put before it. The calls
//! between two such calls run together.

use std::{mem, sync::Arc};

use crate::tool::CancellationToken;

/// Hands out positions, in the order that the model gave its calls.
#[derive(Default)]
pub struct Order {
    /// Each token is cancelled once its call has ended.
    last_change: Option<CancellationToken>,
    reads_since: Vec<CancellationToken>,
}

/// One call's position among the others.
#[derive(Clone)]
pub struct Position {
    after: Arc<[CancellationToken]>,
    ended: CancellationToken,
}

impl Order {
    pub fn next(&mut self, changes: bool) -> Position {
        let (ended, mut after) =
            (CancellationToken::new(), Vec::from_iter(self.last_change.clone()));
        if changes {
            after.extend(mem::take(&mut self.reads_since));
            self.last_change = Some(ended.clone());
        } else {
            self.reads_since.push(ended.clone());
        }
        Position { after: after.into(), ended }
    }
}

impl Position {
    /// Waits until the call may run.
    pub async fn reached(&self) {
        for earlier in self.after.iter() {
            earlier.cancelled().await;
        }
    }

    /// Lets later calls go ahead. One that was refused early must not let them overtake the others.
    pub async fn leave(&self) {
        self.reached().await;
        self.ended.cancel();
    }
}

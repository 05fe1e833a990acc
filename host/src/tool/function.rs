//! Functions of the embedding program, which a guest may be granted.

use std::{fmt, pin::Pin, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use super::Caller;

type ReplyFuture = Pin<Box<dyn Future<Output = Result<String, String>> + Send>>;
type JsonFn = dyn Fn(Caller, &str) -> ReplyFuture + Send + Sync;

/// A typed async function that takes and returns JSON text. It is equal only to its clones.
#[derive(Clone)]
pub struct HostFunction(Arc<JsonFn>);

impl HostFunction {
    pub fn new<A, R, E, F>(function: impl Fn(Caller, A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned,
        R: Serialize,
        E: fmt::Display,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        Self(Arc::new(move |caller, json| {
            let started = serde_json::from_str(json).map(|arguments| function(caller, arguments));
            Box::pin(async move {
                let running = started.map_err(|error| format!("invalid arguments: {error}"))?;
                let answer = running.await.map_err(|error| error.to_string())?;
                serde_json::to_string(&answer).map_err(|error| error.to_string())
            })
        }))
    }

    pub fn call(&self, caller: Caller, arguments: &str) -> ReplyFuture {
        // The calling guest holds one of the user's permits, so a call that waited for another could
        // deadlock.
        self.0(caller.without_quota(), arguments)
    }
}

impl PartialEq for HostFunction {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

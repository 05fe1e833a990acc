//! Keeps state.
#![cfg(target_arch = "wasm32")]

use std::sync::atomic::{AtomicU32, Ordering};

use toolcrib_sdk::{Result, plugin, tool};

plugin! { tools: [next], stateful: true }

/// Counts its calls, and then fails or misbehaves if it is asked to.
#[tool]
fn next(#[default("")] then: &str) -> Result<u32, &'static str> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed) + 1;
    if then == "fail" {
        return Err("as asked");
    }
    test_guests::misbehave(then);
    Ok(count)
}

//! Tools that misbehave, to show each limit at work.

use std::{hint::black_box, thread, time::Duration};

use toolcrib_sdk::{plugin, tool};

plugin! { tools: [spin, sleep, hoard, flood, recurse, panic] }

/// Loops for ever, until its fuel or its time runs out.
#[tool]
fn spin() {
    loop {
        black_box(());
    }
}

/// Sleeps, which burns no fuel, until its time runs out.
#[tool]
fn sleep(
    /// How long to sleep.
    #[default(3600.0)]
    #[schemars(range(min = 0, max = 1_000_000))]
    seconds: f64,
) -> &'static str {
    thread::sleep(Duration::from_secs_f64(seconds));
    "awake"
}

/// Takes memory, until there is no more.
#[tool]
fn hoard() {
    loop {
        black_box(vec![1_u8; 1 << 20].leak());
    }
}

/// Returns more text than a result may hold.
#[tool]
fn flood(
    /// How much to return.
    #[default(16 << 20)]
    bytes: usize,
) -> String {
    "x".repeat(bytes)
}

/// Calls itself, until its stack overflows.
#[tool]
fn recurse() -> u64 {
    if black_box(true) { black_box(recurse()) + 1 } else { 0 }
}

/// Panics, with a message of your choice.
#[tool]
fn panic(
    /// What to say.
    #[default("on purpose")]
    message: &str,
) {
    panic!("{message}");
}

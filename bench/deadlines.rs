//! How far past its deadline a guest gets, and what it costs the calls beside it.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use serde_json::json;
use toolcrib::{CallContext, ErrorKind};

use crate::{
    support::{builder, host, scripted, start_mischief},
    timing::{heading, runtime},
};

const TIMEOUT: Duration = Duration::from_millis(200);
const CONFIG: &str = "limits = { timeout = '200ms', fuel = 9e15 }";
const RUNS: usize = 5;

pub fn run() {
    heading(&["guest", "late in a call", "in `describe`", "at start-up", "slowest call beside 8"]);
    for how in ["spin", "sleep", "costly-host-calls", "memset", "huge-memset", "flood-stdout"] {
        let [call, describe, start] = ["call", "describe", "start"].map(|phase| {
            (0..RUNS)
                .map(|_| runtime().block_on(time_to_stop(phase, how)).saturating_sub(TIMEOUT))
                .max()
                .unwrap()
        });
        println!(
            "| {how} | {call:.1?} | {describe:.1?} | {start:.1?} | {:.1?} |",
            runtime().block_on(slowest_beside(how))
        );
    }
}

async fn time_to_stop(phase: &str, how: &str) -> Duration {
    if phase == "call" {
        let host = host(&["mischief"], CONFIG).await;
        host.call("mischief.misbehave", json!({"how": ""})).await.unwrap();
        let start = Instant::now();
        assert_eq!(
            host.call("mischief.misbehave", json!({"how": how})).await.unwrap_err().kind(),
            ErrorKind::Timeout
        );
        return start.elapsed();
    }
    let compiled = Arc::new(OnceLock::new());
    let mark = compiled.clone();
    let builder = builder(CONFIG).component("x", scripted(&format!("{phase}={how}")));
    let error = builder.on_compile(move |_| MarkOnDrop(mark.clone())).load().await.unwrap_err();
    assert_eq!(error.problems[0].failure_kind(), Some(ErrorKind::Timeout));
    compiled.get().unwrap().elapsed()
}

struct MarkOnDrop(Arc<OnceLock<Instant>>);

impl Drop for MarkOnDrop {
    fn drop(&mut self) {
        self.0.get_or_init(Instant::now);
    }
}

/// All of them share one thread.
async fn slowest_beside(how: &str) -> Duration {
    let host = host(&["mischief", "echo"], "limits.fuel = 9e15").await;
    host.call("echo.calls", json!({})).await.unwrap();
    for _ in 0..8 {
        start_mischief(&host, "mischief", how, CallContext::default()).await;
    }
    let mut slowest = Duration::ZERO;
    for _ in 0..20 {
        let (start, host) = (Instant::now(), host.clone());
        let call = tokio::spawn(async move {
            host.call("echo.calls", json!({})).await.map(|_| start.elapsed())
        });
        slowest = slowest.max(call.await.unwrap().unwrap());
    }
    slowest
}

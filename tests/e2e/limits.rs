//! No guest outruns its limits, wherever it misbehaves.

use std::net::TcpListener;

use serde_json::json;
use toolcrib::{
    CallContext,
    ErrorKind::{self, *},
};

use crate::support::{Project, Run, assert_says, builder, host, scripted, start_mischief};

const SHORT: &str = "timeout = '300ms'";

/// A way to misbehave, the limits that it meets, and how it ends.
type Case = (&'static str, &'static str, ErrorKind, &'static str);

const MISCHIEF: &[Case] = &[
    ("spin", "fuel = 1_000_000_000", OutOfFuel, "raise `limits.fuel` under [plugin.mischief]"),
    ("spin", SHORT, Timeout, "time limit of 300ms. To allow more, raise `limits.timeout`"),
    ("sleep", SHORT, Timeout, "time limit"),
    ("costly-host-calls", SHORT, Timeout, "time limit"),
    ("huge-host-call", "", Trap, "exceeds limit"),
    ("memset", "timeout = '300ms'\nfuel = 9e15", Timeout, "time limit"),
    ("flood-stdout", SHORT, Timeout, "time limit"),
    (
        "fill-memory",
        "memory = '64MiB'",
        OutOfMemory,
        "64.0 MiB. To allow more, raise `limits.memory`",
    ),
    ("leak-handles", "", OutOfMemory, "it held 1024 at once"),
    ("recurse", "", Trap, "stack"),
    ("panic", "", Trap, "the guest's own words"),
    ("exit", "", Trap, "exited with status 1"),
];

const RETURNS_TOO_MUCH: Case = ("return-too-much", "", OutputTooLarge, "raise `limits.output`");

#[tokio::test]
async fn mischief_in_a_call_is_stopped_and_the_next_call_works() {
    let just_over = ("return-a-little-too-much", "", OutputTooLarge, "4.0 MiB");
    for &(how, limits, kind, phrase) in MISCHIEF.iter().chain([&RETURNS_TOO_MUCH, &just_over]) {
        let host = host(&["mischief"], &format!("[limits]\nconcurrency = 1\n{limits}")).await;
        let error = host.call("mischief.misbehave", json!({"how": how})).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{how}: {error}");
        assert_says(&error, &["`mischief.misbehave`", phrase]);
        host.call("mischief.misbehave", json!({"how": ""})).await.unwrap();
    }
}

async fn check_mischief_at_load(phase: &str, cases: impl Iterator<Item = &Case>) {
    for &(how, limits, kind, phrase) in cases {
        let builder = builder(&format!("[limits]\n{limits}"))
            .component("mischief", scripted(&format!("{phase}={how}")));
        let error = builder.load().await.unwrap_err();
        assert_eq!(error.problems[0].failure_kind(), Some(kind), "{how}: {error}");
        assert_says(&error, &["plugin `mischief`", &kind.to_string(), phrase]);
    }
}

#[tokio::test]
async fn mischief_in_describe_is_stopped() {
    check_mischief_at_load("describe", MISCHIEF.iter().chain([&RETURNS_TOO_MUCH])).await;
}

#[tokio::test]
async fn mischief_at_start_up_is_stopped() {
    check_mischief_at_load("start", MISCHIEF.iter()).await;
}

/// The runtime has one thread, so a guest that never yielded would hang this test.
#[tokio::test]
async fn calls_beside_mischief_are_not_starved() {
    let host = host(&["mischief", "echo"], "[limits]\nfuel = 9e15\ntimeout = '1h'").await;
    let mut runaways = Vec::new();
    for how in ["spin", "sleep", "costly-host-calls", "memset", "flood-stdout"] {
        runaways.push(start_mischief(&host, "mischief", how, CallContext::default()).await);
    }
    for _ in 0..20 {
        tokio::task::yield_now().await;
        assert_eq!(host.call("echo.say", json!({"text": "hi"})).await.unwrap().text(), "hi");
    }
    assert!(runaways.iter().all(|call| !call.is_finished()));
}

#[tokio::test]
async fn a_refused_allocation_is_out_of_memory_even_as_the_guests_own_error() {
    let host = host(&["mischief"], "").await;
    let error = host.call("mischief.reserve", json!({"bytes": 300 << 20})).await.unwrap_err();
    assert_eq!(error.kind(), OutOfMemory);
    host.call("mischief.reserve", json!({"bytes": 200 << 20})).await.unwrap();
}

#[tokio::test]
async fn a_stopped_call_still_reports_what_it_used() {
    let host = host(&["mischief"], &format!("[limits]\n{SHORT}")).await;
    let outcome =
        host.call_with("mischief.misbehave", json!({"how": "spin"}), &CallContext::default()).await;
    assert_eq!(outcome.result.unwrap_err().kind(), Timeout);
    assert!(outcome.report.fuel > 0 && outcome.report.memory >= 1 << 20, "{:?}", outcome.report);
}

#[tokio::test]
async fn only_the_end_of_a_guests_output_is_kept() {
    let host = host(&["mischief"], "").await;
    let outcome =
        host.call_with("mischief.chatter", json!({"lines": 5000}), &CallContext::default()).await;
    assert_eq!(outcome.result.unwrap().text(), "done");
    assert_eq!(outcome.report.console.len(), 64 << 10);
    assert!(outcome.report.console.ends_with("4999\nthe last line\n"));
}

#[test]
fn a_guest_does_not_write_to_the_hosts_streams() {
    let project = Project::with(&["mischief"]);
    let run = project.run(&["call", "mischief.chatter", "lines=3"]).ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("done\n", ""));
    project.run(&["call", "mischief.chatter", "lines=3", "-v"]).ends(0, &["the last line", "fuel"]);
}

#[test]
fn a_guest_reaches_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("port={}", listener.local_addr().unwrap().port());
    let project = Project::with(&["mischief"]);
    let run = Run::of(
        &mut project.command(&["call", "mischief.look_around", &port]),
        "the host's input\n",
    );
    assert_eq!(run.ok().stdout, "[]\n");
}

#[test]
#[cfg(target_os = "linux")]
fn calls_work_in_a_small_address_space() {
    let project = Project::with(&["echo"]);
    let script = "ulimit -v 3000000 && exec \"$0\" call echo.say text=hi";
    let run =
        Run::of(project.program("sh").args(["-c", script, crate::support::guests::TOOLCRIB]), "");
    assert_eq!(run.ok().stdout, "hi\n");
}

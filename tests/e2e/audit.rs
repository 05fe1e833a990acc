//! Every call leaves one line, with no argument in it.

use std::fs;

use serde_json::{Value, json};
use toolcrib::{CallContext, tool::Caller};

use crate::support::{Project, guest, host, start_mischief};

fn lines(path: impl AsRef<std::path::Path>) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn each_call_is_recorded_in_the_state_folder() {
    let project = Project::with(&["echo", "intruder"]);
    project.run(&["call", "echo.say", "text=private words"]).ok();
    project.run(&["call", "echo.say", "times=private"]).ends(1, &[]);
    project.run(&["call", "echo.nope"]).ends(1, &[]);
    project.run(&["call", "intruder.attempt", "what=read", "a=/private/file"]).ends(1, &[]);
    let mut client = project.serve();
    client.call("intruder__request", json!({"url": "http://127.0.0.1:1/private?private"}));
    client.close();

    let log = lines(project.home().join(".local/state/toolcrib/audit.jsonl"));
    let outcomes: Vec<_> =
        log.iter().map(|line| json!([line["tool"], line["outcome"], line["refused"]])).collect();
    let expected = json!([
        ["echo.say", "ok", null],
        ["echo.say", "invalid-arguments", null],
        ["echo.nope", "unknown-tool", null],
        ["intruder.attempt", "denied", ["a path outside the folders that it may read (none)"]],
        ["intruder.request", "denied", ["a request to 127.0.0.1:1"]],
    ]);
    assert_eq!(json!(outcomes), expected);
    assert_eq!(log[0]["caller"], "local");
    assert_eq!(log[0]["component"], blake3::hash(&guest("echo")).to_string());
    assert_eq!(log[0]["arguments"], blake3::hash(br#"{"text":"private words"}"#).to_string());
    assert!(log[0]["fuel"].as_u64() > Some(0) && log[0]["micros"].as_u64() > Some(0));
    humantime::parse_rfc3339(log[0]["time"].as_str().unwrap()).unwrap();
    assert!(!json!(log).to_string().contains("private"));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_line_is_lost_or_forged_under_load_or_when_a_caller_gives_up() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let host = host(&["echo", "mischief"], &format!("audit = {}", json!(path))).await;
    let mut callers = tokio::task::JoinSet::new();
    for number in 0..8 {
        let (host, context) = (
            host.clone(),
            CallContext::new(Caller::new(format!("{number}\n{{}}{}", " ".repeat(4000)))),
        );
        callers.spawn(async move {
            for _ in 0..250 {
                host.call_with("echo.calls", json!({}), &context).await.result.unwrap();
            }
        });
    }
    callers.join_all().await;
    let abandoned = start_mischief(&host, "mischief", "sleep", CallContext::default()).await;
    abandoned.abort();
    abandoned.await.unwrap_err();

    drop(host);
    let log = lines(path);
    assert_eq!((log.len(), &log[2000]["outcome"]), (2001, &json!("cancelled")));
}

#[test]
#[cfg(unix)]
fn a_server_that_is_told_to_stop_writes_its_last_lines() {
    use rustix::process::{Pid, Signal, kill_process};
    let project = Project::with(&["echo"]);
    let mut client = project.serve();
    client.call("echo__calls", json!({}));
    kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
    assert_eq!(client.server.wait().unwrap().code(), Some(0));
    assert_eq!(lines(project.home().join(".local/state/toolcrib/audit.jsonl")).len(), 1);
}

#[test]
fn the_log_can_be_off_but_not_silently_broken() {
    let project = Project::with(&["echo"]);
    project.config("audit = false").run(&["call", "echo.calls"]).ok();
    assert!(!project.home().join(".local/state").exists());
    project
        .config("audit = 'plugins'")
        .run(&["--config", "toolcrib.toml", "list"])
        .ends(2, &["cannot write the audit log", "plugins"]);
    #[cfg(target_os = "linux")]
    project
        .config("audit = '/dev/full'")
        .run(&["--config", "toolcrib.toml", "call", "echo.calls"])
        .ends(0, &["cannot write the audit log"]);
}

//! Every call leaves one line, with no argument in it.

use std::fs;

use serde_json::{Value, json};
use toolcrib::{CallContext, tool::Caller};

use crate::support::{Project, assert_says, eventually, guest, host, start_mischief};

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
    project.trusted("audit = false").run(&["call", "echo.calls"]).ok();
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

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_full_disk_tears_no_line_and_the_lines_are_written_once_there_is_room() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::support::{guests::TOOLCRIB, served::Served};
    let project = Project::with(&["echo"]);
    // With this signal ignored, a write past the size limit fails as it does on a full disk.
    let script = r#"trap '' XFSZ; exec "$0" serve --http 0 --no-auth --log-format json"#;
    let served = Served::of(project.program("sh").args(["-c", script, TOOLCRIB]));
    let (user, path) =
        (served.stranger(), project.home().join(".local/state/toolcrib/audit.jsonl"));
    let count = || fs::read_to_string(&path).unwrap().matches('\n').count();
    let limit_files_to = |current| {
        let limit = Rlimit { current, maximum: None };
        prlimit(Some(Pid::from_child(&served.process)), Resource::Fsize, limit).unwrap();
    };
    user.call("echo__calls", json!({})).await;
    eventually(async || count() == 1).await;

    limit_files_to(Some(fs::metadata(&path).unwrap().len() * 5 / 2));
    for _ in 0..10 {
        user.call("echo__calls", json!({})).await;
    }
    served.logs("cannot write the audit log").await;
    // Each write holds this lock until it has taken back what it could not finish.
    let file = fs::File::open(&path).unwrap();
    file.lock().unwrap();
    assert_eq!(lines(&path).len(), 2);
    file.unlock().unwrap();

    limit_files_to(None);
    eventually(async || count() == 11).await;
    assert_eq!(lines(&path).len(), 11);
}

#[tokio::test]
async fn calls_that_find_no_room_in_memory_are_counted_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let host = host(&["echo"], &format!("audit = {}", json!(path))).await;
    // A folder in its place makes each write fail.
    fs::remove_file(&path).unwrap();
    fs::create_dir(&path).unwrap();
    let context = CallContext::new(Caller::new("x".repeat(100_000)));
    for _ in 0..100 {
        host.call_with("echo.calls", json!({}), &context).await.result.unwrap();
    }
    assert_says(host.flush().unwrap_err(), &["lines not written: 100"]);

    fs::remove_dir(&path).unwrap();
    host.flush().unwrap();
    host.call("echo.calls", json!({})).await.unwrap();
    host.flush().unwrap();
    let log = lines(&path);
    let [kept @ .., gap, after] = &log[..] else { panic!("{log:?}") };
    assert!((40..=42).contains(&kept.len()), "4 MiB of lines, and not {}", kept.len());
    assert_eq!((&gap["lost"], &after["caller"]), (&json!(100 - kept.len()), &json!("local")));
}

#[test]
fn a_line_that_a_crash_left_unfinished_does_not_spoil_the_next() {
    let project = Project::with(&["echo"]);
    project.write("log", r#"{"time":"20"#).config("audit = 'log'");
    project.run(&["--config", "toolcrib.toml", "call", "echo.calls"]).ok();
    let log = fs::read_to_string(project.root().join("log")).unwrap();
    let (_, next) = log.split_once('\n').unwrap();
    assert_eq!(serde_json::from_str::<Value>(next).unwrap()["tool"], "echo.calls");
}

#[tokio::test]
#[cfg(unix)]
async fn a_log_that_did_not_open_is_tried_again_at_each_reload() {
    use crate::support::served::Served;
    let project = Project::with(&["echo"]);
    let path = project.home().join(".local/state/toolcrib/audit.jsonl");
    fs::create_dir_all(&path).unwrap();
    let served = Served::start(&project, &["--no-auth"]);
    let user = served.stranger();
    served.logs("cannot write the audit log").await;

    fs::remove_dir(&path).unwrap();
    project.write("plugins/second.wasm", guest("echo"));
    served.logs("reloaded").await;
    user.call("echo__calls", json!({})).await;
    eventually(async || fs::read_to_string(&path).is_ok_and(|log| log.contains("echo.calls")))
        .await;
}

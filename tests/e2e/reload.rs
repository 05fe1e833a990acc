//! A new snapshot takes over only if it is whole.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
};

use serde_json::{Value, json};
use toolcrib::{CallContext, ErrorKind, Host, tool::CancellationToken};

use crate::support::{
    Project, assert_says, client::Client, guest, guests::test_server, project_builder, scripted,
    start_mischief,
};

async fn load(project: &Project) -> Host {
    project_builder(project).load().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_fails_and_none_sees_half_a_registry() {
    let project = Project::with(&[]);
    let versions = ["tools=run,old", "tools=run,new"].map(scripted);
    let lay_out = |version: usize| {
        let name = ["old", "new"][version];
        project
            .write("plugins/a.wasm", &versions[version])
            .write("plugins/b/x.wasm", &versions[version]);
        project
            .write("plugins/b/agents/x.md", format!("---\nname: {name}\n---\n"))
            .config(&format!("plugin.a.descriptions.{name} = 'x'"));
    };
    lay_out(0);
    let (host, is_done) = (load(&project).await, Arc::new(AtomicBool::new(false)));

    let keep_calling = |_| {
        let (host, is_done) = (host.clone(), is_done.clone());
        tokio::spawn(async move {
            let mut calls = 0;
            while !is_done.load(Ordering::Relaxed) {
                let snapshot = host.snapshot();
                let name = if snapshot.agent("old").is_ok() { "old" } else { "new" };
                assert_eq!(snapshot.index.entries().len(), 4);
                for tool in [format!("a.{name}"), format!("b.{name}")] {
                    snapshot.index.get(&tool).unwrap();
                }
                host.call("b.run", json!({})).await.unwrap();
                calls += 1;
                tokio::task::yield_now().await;
            }
            calls
        })
    };
    let callers: Vec<_> = (0..2).map(keep_calling).collect();

    for round in 0..500 {
        lay_out(round % 2);
        let is_broken = round % 3 == 2;
        match round / 3 % 4 {
            _ if !is_broken => &project,
            0 => project.write("plugins/a.wasm", &versions[0][..5000]),
            1 => project.write("plugins/b/agents/x.md", "---\nname: ha"),
            2 => project.write("plugins/b/x.wasm", ""),
            _ => project.config("plugin.a.descr"),
        };
        assert_eq!(host.reload().await.is_err(), is_broken, "round {round}");
        let serving = if is_broken { round - 1 } else { round };
        host.snapshot().agent(["old", "new"][serving % 2]).unwrap();
    }
    is_done.store(true, Ordering::Relaxed);
    for caller in callers {
        assert!(caller.await.unwrap() > 0);
    }
}

#[tokio::test]
async fn what_is_unchanged_keeps_its_state() {
    let project = Project::with(&["counter"]);
    let server = format!("[mcp.s]\ncommand = {}\n", json!(test_server()));
    let host = load(project.config(&server)).await;
    let state = async || {
        let count = host.call("counter.next", json!({})).await.unwrap().parse::<u32>().unwrap();
        (
            count,
            host.call("s.about", json!({})).await.unwrap().parse::<Value>().unwrap()["pid"].take(),
        )
    };
    let (_, pid) = state().await;

    project
        .write("plugins/counter.wasm", guest("counter"))
        .write("plugins/x.wasm", guest("scripted"))
        .config(&format!("{server}except = ['echo']"));
    host.reload().await.unwrap();
    assert_eq!(state().await, (2, pid.clone()));
    assert!(
        host.call("x.run", json!({})).await.is_ok()
            && host.call("s.echo", json!({})).await.is_err()
    );

    project.config(&format!("limits = {{ concurrency = 200, queue = 7 }}\n{server}"));
    host.reload().await.unwrap();
    assert_eq!(state().await, (3, pid.clone()));

    project.config(&format!("{server}args = ['other']\n[plugin.counter]\nallow.env = ['A']"));
    host.reload().await.unwrap();
    let (count, new_pid) = state().await;
    assert!(count == 1 && new_pid != pid);
}

#[tokio::test]
async fn a_call_under_way_ends_on_its_own_snapshot() {
    let project = Project::with(&["mischief", "echo"]);
    let (host, token) = (load(&project).await, CancellationToken::new());
    let call = start_mischief(
        &host,
        "mischief",
        "sleep",
        CallContext::default().with_cancellation(token.clone()),
    )
    .await;
    fs::remove_file(project.root().join("plugins/mischief.wasm")).unwrap();
    host.reload().await.unwrap();
    assert_eq!(
        host.call("mischief.misbehave", json!({})).await.unwrap_err().kind(),
        ErrorKind::UnknownTool
    );
    assert!(!call.is_finished());
    token.cancel();
    assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[test]
fn serve_follows_the_files() {
    let project = Project::with(&["counter"]);
    let mut client = Client::start(project.command(&["serve"]).stderr(Stdio::piped()));
    let mut log = BufReader::new(client.server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut logged = |phrase: &str| assert!(log.any(|line| line.contains(phrase)), "{phrase}");
    assert_eq!(client.call("counter__next", json!({}))["content"][0]["text"], "1");

    let whole = guest("scripted");
    project.write("plugins/x.wasm", &whole[..1000]);
    logged("x.wasm: this component is cut off");
    project.write("plugins/x.wasm", &whole);
    logged("reloaded tools=2");
    assert_says(client.read_line(), &["notifications/tools/list_changed"]);
    assert_eq!(client.call("counter__next", json!({}))["content"][0]["text"], "2");

    project.config("[plugin.x]\nonly = []\nallow.env = ['A']");
    logged("`toolcrib trust`");
    assert_eq!(client.ask("tools/list", json!({}))["result"]["tools"].as_array().unwrap().len(), 1);
    project.run(&["trust"]).ok();
    logged("reloaded tools=1");
}

/// The runtime has one thread, so a load that ran on it would never let the call through.
#[tokio::test]
async fn a_reload_that_is_busy_with_files_holds_up_no_call() {
    let project = Project::with(&["echo"]);
    project.config("plugin.echo.allow.env = ['A']");
    let ((entered, mut has_entered), (release, released)) =
        (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
    let released = Mutex::new(released);
    let block = move |_: &str| {
        entered.send(()).unwrap();
        released.lock().unwrap().recv_timeout(crate::DEADLINE).unwrap()
    };
    release.send(None).unwrap();
    let host = project_builder(&project).secrets(block).load().await.unwrap();
    has_entered.recv().await;

    let call = async {
        has_entered.recv().await;
        host.call("echo.calls", json!({})).await.unwrap();
        release.send(None).unwrap();
    };
    tokio::join!(host.reload(), call).0.unwrap();
}

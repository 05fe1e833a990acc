//! Callers share the slots, and a call that is only waiting holds none.
#![cfg(unix)]

use futures_util::future::join_all;
use serde_json::{Value, json};
use toolcrib::{CallContext, ErrorKind, tool::CancellationToken};

use crate::support::{
    Project, eventually, guest, host,
    model::Model,
    project_builder,
    scene::Scene,
    served::{Events, Served},
    start_mischief,
};

#[tokio::test]
async fn one_users_agents_leave_slots_for_other_users() {
    let (project, model) = (Project::with(&["mischief"]), Model::start());
    let limits = "limits = { concurrency = 8, timeout = '1h' }\nhttp.max_calls_per_user = 2";
    project.write("agents/lead.md", "---\ndefault: true\nplugins: [mischief]\n---\n");
    project.trusted(&format!("{}{limits}", model.config("openai")));
    let served = Served::start(&project, &[]);
    let (ada, bo) = (served.user(&project, "ada"), served.user(&project, "bo"));

    let sleeps = vec![json!(["mischief__misbehave", {"how": "sleep"}]); 10];
    let script = json!([sleeps]).to_string();
    let _chat = Events::of(ada.post("/chat", json!({"message": script}))).await;
    let as_tool = json!({"name": "agent-lead", "arguments": {"input": script}});
    let _over_mcp = tokio::spawn(ada.mcp("tools/call", as_tool).send());
    let mut turns = 0;
    eventually(async || {
        turns += model.asked().len();
        turns == 2
    })
    .await;
    bo.sees("toolcrib_running_calls 2").await;
    for _ in 0..20 {
        assert_eq!(
            bo.call("mischief__misbehave", json!({"how": ""})).await["result"]["isError"],
            false
        );
    }
    bo.sees("toolcrib_running_calls 2").await;
    bo.sees("toolcrib_queued_calls 0").await;
}

#[tokio::test]
async fn calls_that_wait_for_a_stateful_instance_hold_no_slot_and_keep_their_time() {
    let config = "limits = { concurrency = 4, queue = 0, timeout = '1h' }\nplugin.mischief.isolation = 'caller'";
    let (host, token) = (host(&["mischief", "echo"], config).await, CancellationToken::new());
    let first = start_mischief(
        &host,
        "mischief",
        "sleep",
        CallContext::default().with_cancellation(token.clone()),
    )
    .await;
    let waiting = join_all((0..20).map(|_| host.call("mischief.misbehave", json!({"how": ""}))));
    let others = async {
        host.call("echo.calls", json!({})).await.unwrap();
        assert_eq!((host.stats().running, host.stats().waiting), (1, 0));
        token.cancel();
    };
    let (results, ()) = tokio::join!(biased; waiting, others);
    assert!(results.iter().all(Result::is_ok), "{results:?}");
    assert_eq!(first.await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_long_queue_for_a_stateful_instance_loses_no_state() {
    // Together the calls take longer than the timeout, and each takes far less.
    let host = host(&["counter"], "limits.timeout = '2s'").await;
    let results =
        join_all((0..30).map(|_| host.call("counter.next", json!({"then": "nap"})))).await;
    let mut counts: Vec<u32> =
        results.into_iter().map(|result| result.unwrap().parse().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, Vec::from_iter(1..=30));
}

#[tokio::test]
async fn a_call_that_waits_for_a_folder_holds_no_slot() {
    let project = Project::with(&["intruder"]);
    project.write("plugins/rival.wasm", guest("intruder")).write("out/a.txt", "");
    let config = "limits.timeout = '1h'\nplugin.intruder.allow.write = ['out']\nplugin.rival.allow.write = ['out']";
    let scene = Scene::of(project, config).await;
    let (started, token) = (CancellationToken::new(), CancellationToken::new());
    let signal = started.clone();
    let context = CallContext::default()
        .with_cancellation(token.clone())
        .with_observer(move |_| signal.cancel());
    let holding = scene.host.call_with(
        "rival.attempt",
        scene.arguments("write-and-hang out/a.txt x"),
        &context,
    );
    let others = async {
        started.cancelled().await;
        let writes = join_all((0..3).map(|_| scene.run("attempt", "write out/a.txt y")));
        let release = async {
            // This starts after the writers, so by its end they have taken their slots.
            scene.run("peek", "read out/a.txt").await.unwrap();
            eventually(async || scene.host.stats().running == 1).await;
            token.cancel();
        };
        tokio::join!(biased; writes, release).0
    };
    let (_, writes) = tokio::join!(holding, others);
    assert!(writes.iter().all(Result::is_ok), "{writes:?}");
}

#[tokio::test]
async fn a_change_of_concurrency_applies_at_once() {
    let project = Project::with(&["mischief", "echo"]);
    let limits = |concurrency: u32| {
        format!("limits = {{ concurrency = {concurrency}, queue = 0, timeout = '1h' }}")
    };
    let host = project_builder(project.config(&limits(1))).load().await.unwrap();
    let _running = start_mischief(&host, "mischief", "sleep", CallContext::default()).await;
    for (concurrency, expected) in
        [(1, Err(ErrorKind::Busy)), (2, Ok(())), (1, Err(ErrorKind::Busy))]
    {
        project.config(&limits(concurrency));
        host.reload().await.unwrap();
        let result = host.call("echo.calls", Value::Null).await;
        assert_eq!(result.map(drop).map_err(|error| error.kind()), expected);
    }
}

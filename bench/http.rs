//! MCP on HTTP, with a token: one client's round trips, and a crowd for a minute.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    support::{Project, served::Served},
    timing::{Job, footprint, heading, race, runtime},
};

const CONNECTIONS: u64 = 1000;
const STAGE: Duration = Duration::from_secs(10);
const STAGES: u32 = 6;

pub fn run() {
    let (runtime, project) = (runtime(), Project::with(&["echo"]));
    let served = Served::start(&project, &[]);
    let user = served.user(&project, "bench");
    heading(&["job", "time"]);
    for Job { name, tool, arguments, answer } in Job::all() {
        let params = json!({"name": format!("echo__{tool}"), "arguments": arguments});
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params})
            .to_string();
        let expected = format!(r#""text":{}"#, json!(answer));
        let ask = async || user.post("/mcp", &request).send().await?.text().await;
        let [time] = race([&mut || assert!(runtime.block_on(ask()).unwrap().contains(&expected))]);
        println!("| {name} | {time:.1?} |");
    }
}

pub fn crowd() {
    let project = Project::with(&["echo"]);
    let served = Served::start(&project, &[]);
    let (user, answered) = (served.user(&project, "bench"), Arc::new(AtomicU64::new(0)));
    heading(&["seconds", "right answers", "resident MiB", "open files"]);
    runtime().block_on(async {
        let end = Instant::now() + STAGE * STAGES + Duration::from_secs(1);
        let keep_calling = |client: u64| {
            let (user, answered) = (user.clone(), answered.clone());
            async move {
                for turn in (0..).take_while(|_| Instant::now() < end) {
                    let text = format!("{client} {turn}");
                    let reply = user.call("echo__say", json!({"text": text})).await;
                    assert_eq!(reply["result"]["content"][0]["text"], text, "{reply}");
                    answered.fetch_add(1, Ordering::Relaxed);
                }
            }
        };
        let clients: tokio::task::JoinSet<_> = (0..CONNECTIONS).map(keep_calling).collect();
        for stage in 1..=STAGES {
            tokio::time::sleep(STAGE).await;
            let (seconds, answered) = ((STAGE * stage).as_secs(), answered.load(Ordering::Relaxed));
            println!("| {seconds} | {answered} | {} |", footprint(served.process.id()));
        }
        clients.join_all().await;
    });
}

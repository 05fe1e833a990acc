//! Many callers for a long time, with every kind of mischief among the good calls.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use serde_json::json;
use toolcrib::{CallContext, ErrorKind, Host, tool::Caller};

use crate::{
    support::{
        host,
        web::{Web, echo},
    },
    timing::{footprint, heading},
};

const CALLERS: usize = 256;
const CALLS: usize = 3_000_000;
const STAGES: usize = 6;
const MISCHIEF: [&str; 11] = [
    "spin",
    "sleep",
    "costly-host-calls",
    "huge-host-call",
    "memset",
    "fill-memory",
    "recurse",
    "panic",
    "flood-stdout",
    "leak-handles",
    "return-too-much",
];

pub fn run() {
    let (web, folder) = (Web::start(echo), tempfile::tempdir().unwrap());
    let file = folder.path().join("a.txt");
    fs::write(&file, "text").unwrap();
    let config = format!(
        "plugin.mischief.limits = {{ timeout = '50ms', memory = '48MiB' }}
         plugin.intruder = {{ allow = {{ write = {}, net = ['{}'] }}, limits.written = '16KiB' }}",
        json!([folder.path()]),
        web.address(),
    );
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let host = runtime.block_on(host(&["echo", "counter", "mischief", "intruder"], &config));
    let scene = Arc::new(Scene {
        host,
        web,
        file: file.display().to_string(),
        next: AtomicUsize::new(0),
        stopped: AtomicUsize::new(0),
    });

    heading(&["calls", "of those, stopped", "seconds", "resident MiB", "open files"]);
    let start = Instant::now();
    for end in (1..=STAGES).map(|stage| stage * CALLS / STAGES) {
        let callers =
            (0..CALLERS).map(|caller| runtime.spawn(scene.clone().keep_calling(caller, end)));
        callers
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|caller| runtime.block_on(caller).unwrap());
        scene.web.requests();
        let (stopped, seconds) = (scene.stopped.load(Ordering::Relaxed), start.elapsed().as_secs());
        println!("| {end} | {stopped} | {seconds} | {} |", footprint(std::process::id()));
    }
}

struct Scene {
    host: Host,
    web: Web,
    file: String,
    next: AtomicUsize,
    stopped: AtomicUsize,
}

impl Scene {
    async fn keep_calling(self: Arc<Self>, caller: usize, end: usize) {
        let context = CallContext::new(Caller::new(caller.to_string()));
        let mut count = None;
        let take = |next| (next < end).then_some(next + 1);
        while let Ok(number) = self.next.try_update(Ordering::Relaxed, Ordering::Relaxed, take) {
            let call =
                async |tool, arguments| self.host.call_with(tool, arguments, &context).await.result;
            let error = match number % 100 {
                0 => call(
                    "mischief.misbehave",
                    json!({"how": MISCHIEF[number / 100 % MISCHIEF.len()]}),
                )
                .await
                .unwrap_err(),
                1 => {
                    let attempts = [
                        ("hold-files", &*self.file),
                        ("fill", &format!("{}.big", self.file)),
                        ("read", "/outside"),
                        ("tcp", &self.web.address()),
                    ];
                    let (what, a) = attempts[number / 100 % attempts.len()];
                    let error =
                        call("intruder.attempt", json!({"what": what, "a": a, "b": "100000"}))
                            .await
                            .unwrap_err();
                    assert_eq!(error.kind(), ErrorKind::Denied, "{error}");
                    error
                }
                kind => {
                    let (tool, arguments, answer) = match kind {
                        2 => (
                            "intruder.peek",
                            json!({"what": "read", "a": self.file}),
                            Some("text".to_owned()),
                        ),
                        3 => (
                            "intruder.query",
                            json!({"url": self.web.url("/bytes/3")}),
                            Some("200 \nxxx".to_owned()),
                        ),
                        4..10 => (
                            "counter.next",
                            json!({}),
                            count.map(|count: u32| (count + 1).to_string()),
                        ),
                        _ => (
                            "echo.say",
                            json!({"text": number.to_string(), "times": 2}),
                            Some(number.to_string().repeat(2)),
                        ),
                    };
                    let text = call(tool, arguments).await.unwrap().text().into_owned();
                    assert!(answer.is_none_or(|answer| answer == text), "{tool} gave {text}");
                    count = if tool == "counter.next" { text.parse().ok() } else { count };
                    continue;
                }
            };
            self.stopped.fetch_add(usize::from(error.kind() != ErrorKind::Busy), Ordering::Relaxed);
        }
    }
}

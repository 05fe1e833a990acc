//! The inputs, and how they are timed.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(100);

/// A call, and the text of its right answer.
pub struct Job {
    pub name: String,
    pub tool: &'static str,
    pub arguments: Value,
    pub answer: String,
}

impl Job {
    pub fn vowels(repeats: usize) -> Self {
        let text = "hello wide world ".repeat(repeats);
        let name = format!("count vowels, {}", bytesize::ByteSize(text.len() as u64));
        Self {
            name,
            tool: "count_vowels",
            arguments: json!({"text": text}),
            answer: (repeats * 5).to_string(),
        }
    }

    pub fn all() -> [Self; 3] {
        let row = |id: u32| json!({"active": id.is_multiple_of(3), "id": id, "name": format!("row {id}"), "tags": ["a", "b"]});
        let json = (0..16_500).map(row).collect::<Value>().to_string();
        let name = format!("rewrite JSON, {}", bytesize::ByteSize(json.len() as u64));
        [
            Self::vowels(7),
            Self::vowels(15_000),
            Self { name, tool: "rewrite", arguments: json!({"text": json}), answer: json },
        ]
    }
}

/// The time of one run of each contestant. They take turns, so that drift in the machine hits all
/// alike, and each figure is the median of the rounds' means.
pub fn race<const N: usize>(mut contestants: [&mut dyn FnMut(); N]) -> [Duration; N] {
    contestants.iter_mut().for_each(|warm_up| warm_up());
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| contestants.each_mut().map(|run| mean(*run))).collect();
    std::array::from_fn(|lane| median(rounds.iter().map(|round| round[lane]).collect()))
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn mean(run: &mut dyn FnMut()) -> Duration {
    let (start, mut runs) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        run();
        runs += 1;
    }
    start.elapsed() / runs
}

pub fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// The cells for a process's resident MiB and open files.
pub fn footprint(process: u32) -> String {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let kib: u64 = resident.trim_end_matches("kB").trim().parse().unwrap();
    format!("{} | {}", kib >> 10, fs::read_dir(format!("/proc/{process}/fd")).unwrap().count())
}

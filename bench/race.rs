//! The jobs on which other hosts are timed in process, and what a second core adds.

use serde_json::json;
use toolcrib::Host;

use crate::{
    support::host,
    timing::{heading, race, runtime},
};

const CALLS_A_CALLER: usize = 2000;

async fn count_vowels(host: &Host) {
    let counted = host.call("echo.count_vowels", json!({"text": "hello wide world"})).await;
    assert!(counted.unwrap().text() == "5");
}

pub fn run() {
    let load = |guest, config| runtime().block_on(host(&[guest], config));
    let (fresh, lasting) = (load("echo", ""), load("echo", "plugin.echo.isolation = 'caller'"));
    let plain = ["", "plugin.plain.isolation = 'caller'"].map(|config| load("plain", config));
    let one = runtime();
    let item = |id| format!(r#"{{"id":{id},"name":"item number {id}","tags":["a","b"]}}"#);
    let document = format!("[{}]", (0..20_000).map(item).collect::<Vec<_>>().join(","));
    let rewrite = |host: &Host| {
        let length = one.block_on(host.call("plain.rewritten-length", json!({"json": document})));
        assert!(length.unwrap().text() == document.len().to_string());
    };
    let [fresh_time, lasting_time, heavy_fresh, heavy_lasting] = race([
        &mut || one.block_on(count_vowels(&fresh)),
        &mut || one.block_on(count_vowels(&lasting)),
        &mut || rewrite(&plain[0]),
        &mut || rewrite(&plain[1]),
    ]);
    heading(&["job", "time"]);
    println!("| fresh instance | {fresh_time:.2?} |\n| lasting instance | {lasting_time:.2?} |");
    println!(
        "| heavy job, fresh | {heavy_fresh:.1?} |\n| heavy job, lasting | {heavy_lasting:.1?} |"
    );

    let keep_calling = || {
        let runtime = runtime();
        (0..CALLS_A_CALLER).for_each(|_| runtime.block_on(count_vowels(&fresh)));
    };
    let callers = |count| {
        std::thread::scope(|threads| (0..count).for_each(|_| _ = threads.spawn(keep_calling)))
    };
    let [alone, together] = race([&mut || callers(1), &mut || callers(2)]);
    println!(
        "| two callers' calls a second, over one's | {:.2} |",
        2.0 * alone.div_duration_f64(together)
    );
}

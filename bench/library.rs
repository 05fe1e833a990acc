//! `Host::call`, beside the same call on bare wasmtime.

use tokio::runtime::Runtime;
use toolcrib::Host;

use crate::{
    floor::Floor,
    support::{guest, host},
    timing::{Job, heading, race, runtime},
};

pub fn run() {
    let runtime = runtime();
    let floor = Floor::new(&guest("echo"));
    let hosts = ["", "plugin.echo.isolation = 'caller'"]
        .map(|config| runtime.block_on(host(&["echo"], config)));
    heading(&["job", "bare wasmtime", "fresh instance", "ratio", "lasting instance"]);
    for job in Job::all() {
        println!("{}", row(&runtime, &floor, &hosts, "echo", job));
    }

    println!();
    heading(&["job", "plain component"]);
    let plain = runtime.block_on(host(&["plain"], ""));
    for Job { name, arguments, answer, .. } in [7, 15_000].map(Job::vowels) {
        let [time] = race([&mut || {
            assert!(
                runtime
                    .block_on(plain.call("plain.count-vowels", arguments.clone()))
                    .unwrap()
                    .text()
                    == answer
            )
        }]);
        println!("| {name} | {time:.1?} |");
    }
}

pub fn row(
    runtime: &Runtime,
    floor: &Floor,
    [fresh, lasting]: &[Host; 2],
    plugin: &str,
    job: Job,
) -> String {
    let Job { name, tool, arguments, answer } = job;
    // The floor is handed finished JSON text. Toolcrib is handed a value, and pays to copy and write it.
    let (key, json) = (format!("{plugin}.{tool}"), arguments.to_string());
    let call = |host: &Host| {
        assert!(runtime.block_on(host.call(&key, arguments.clone())).unwrap().text() == answer)
    };
    let [floor, fresh, lasting] = race([
        &mut || assert!(runtime.block_on(floor.call(tool, &json)) == answer),
        &mut || call(fresh),
        &mut || call(lasting),
    ]);
    let ratio = fresh.div_duration_f64(floor);
    format!("| {name} | {floor:.1?} | {fresh:.1?} | {ratio:.2} | {lasting:.1?} |")
}

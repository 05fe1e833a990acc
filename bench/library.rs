//! `Host::call`, beside the same call on bare wasmtime.

use crate::{
    floor::Floor,
    support::{guest, host},
    timing::{Job, heading, race, runtime},
};

pub fn run() {
    let runtime = runtime();
    let floor = Floor::new(&guest("echo"));
    let [fresh, lasting] = ["", "plugin.echo.isolation = 'caller'"]
        .map(|config| runtime.block_on(host(&["echo"], config)));
    heading(&["job", "bare wasmtime", "fresh instance", "ratio", "lasting instance"]);
    for Job { name, tool, arguments, answer } in Job::all() {
        // The floor is handed finished JSON text. Toolcrib is handed a value, and pays to copy and write it.
        let (key, json) = (format!("echo.{tool}"), arguments.to_string());
        let call = |host: &toolcrib::Host| {
            assert!(runtime.block_on(host.call(&key, arguments.clone())).unwrap().text() == answer)
        };
        let [floor, fresh, lasting] = race([
            &mut || assert!(runtime.block_on(floor.call(tool, &json)) == answer),
            &mut || call(&fresh),
            &mut || call(&lasting),
        ]);
        println!(
            "| {name} | {floor:.1?} | {fresh:.1?} | {:.2} | {lasting:.1?} |",
            fresh.div_duration_f64(floor)
        );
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

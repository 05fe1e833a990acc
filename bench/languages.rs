//! Python and JavaScript guests, beside the same call on bare wasmtime. This needs their toolchains.

use std::fs;

use crate::{
    floor::Floor,
    support::{Project, builder, guests::repository},
    timing::{Job, heading, runtime},
};

pub fn run() {
    let (runtime, project) = (runtime(), Project::with(&[]));
    project.run(&["build", repository().join("tests/external/guests").to_str().unwrap()]).ok();
    heading(&["guest", "job", "bare wasmtime", "fresh instance", "ratio", "lasting instance"]);
    for language in ["python", "js"] {
        let component = fs::read(project.root().join(format!("plugins/{language}.wasm"))).unwrap();
        let floor = Floor::new(&component);
        let hosts = ["", "plugin.guest.isolation = 'caller'"].map(|config| {
            runtime.block_on(builder(config).component("guest", &*component).load()).unwrap()
        });
        for job in [7, 15_000].map(Job::vowels) {
            println!(
                "| {language} {}",
                crate::library::row(&runtime, &floor, &hosts, "guest", job)
            );
        }
    }
}

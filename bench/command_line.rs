//! Whole commands, from the start of the process to its end.

use std::{fs, time::Instant};

use crate::{
    support::Project,
    timing::{Job, heading, median, race},
};

pub fn run() {
    let project = Project::with(&["echo"]).with_own_cache();
    heading(&["command", "time"]);
    let cold = |_| {
        _ = fs::remove_dir_all(&project.cache);
        let start = Instant::now();
        project.run(&["list"]).ok();
        start.elapsed()
    };
    println!("| `list`, cold cache | {:.1?} |", median((0..5).map(cold).collect()));

    for Job { name, tool, arguments, answer } in Job::all() {
        project.write("input", arguments["text"].as_str().unwrap());
        let key = format!("echo.{tool}");
        let [time] = race([&mut || {
            assert!(project.run(&["call", &key, "text@input"]).stdout.trim_end() == answer)
        }]);
        println!("| `call`: {name} | {time:.1?} |");
    }
}

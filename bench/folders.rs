//! Loading folder plugins, and calling through to an MCP server.

use serde_json::json;

use crate::{
    support::{Project, builder, guests::test_server, host},
    timing::{heading, race, runtime},
};

pub fn run() {
    let (runtime, project) = (runtime(), Project::with(&[]));
    heading(&["job", "time"]);
    let text = format!(
        "---\ndescription: Use it: now\ntools: [plugin:p0]\n---\n{}",
        "Some instructions.\n".repeat(300)
    );
    for plugins in [10, 100, 1000] {
        for number in 0..plugins {
            for file in ["skills/a/SKILL.md", "skills/b/SKILL.md", "agents/c.md", "commands/d.md"] {
                project.write(format!("plugins/p{number}/{file}"), &text);
            }
        }
        let host = runtime
            .block_on(builder("").plugin_dir(project.root().join("plugins")).load())
            .unwrap();
        let [validate, reload] = race([&mut || _ = project.run(&["validate"]).ok(), &mut || {
            runtime.block_on(host.reload()).unwrap()
        }]);
        println!(
            "| `validate`, {plugins} plugins of four 6 KB files | {validate:.1?} |\n| `reload()` of those | {reload:.1?} |"
        );
    }

    let host = runtime.block_on(host(&[], &format!("mcp.s.command = {}", json!(test_server()))));
    for (size, bytes) in [("100 B", 100), ("1 MB", 1_000_000)] {
        let text = "x".repeat(bytes);
        let [time] = race([&mut || {
            assert!(
                runtime.block_on(host.call("s.echo", json!({"text": text}))).unwrap().text()
                    == text
            )
        }]);
        println!("| a library call to a stdio server, {size} each way | {time:.1?} |");
    }
}

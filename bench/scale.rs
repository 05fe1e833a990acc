//! How times grow with the number of plugins, and with the size of a call.

use std::time::Duration;

use serde_json::json;

use crate::{
    support::{Project, client::Client, guest, host, served::Served},
    timing::{heading, race, runtime},
};

/// The digests of files that are newer than this are not remembered.
const SETTLING: Duration = Duration::from_secs(3);

/// Asks over stdio, with no parsing on this side.
fn asking(client: &mut Client, request: String, expected: String) -> impl FnMut() {
    move || {
        client.write_line(&request);
        assert!(client.read_line().contains(&expected));
    }
}

fn saying(text: &str) -> String {
    let params = json!({"name": "echo__say", "arguments": {"text": text}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params}).to_string()
}

pub fn plugins() {
    let (project, echo, runtime) = (Project::with(&["echo"]), guest("echo"), runtime());
    heading(&[
        "plugins",
        "`list`",
        "`validate`",
        "`reload()`",
        "first MCP result",
        "`tools/list`",
        "an MCP call",
    ]);
    for count in [1, 10, 100, 1000] {
        (1..count)
            .for_each(|number| _ = project.write(format!("plugins/copy{number}.wasm"), &echo));
        std::thread::sleep(SETTLING);
        let builder = crate::support::builder("").plugin_dir(project.root().join("plugins"));
        let host = runtime.block_on(builder.load()).unwrap();
        let (mut lister, mut caller) = (project.serve(), project.serve());
        let list = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list"}).to_string();
        let times = race([
            &mut || assert_eq!(project.run(&["list"]).stdout.matches(".say ").count(), count),
            &mut || _ = project.run(&["validate"]).ok(),
            &mut || runtime.block_on(host.reload()).unwrap(),
            &mut || asking(&mut project.serve(), saying("first"), "first".to_owned())(),
            &mut asking(&mut lister, list, "echo__say".to_owned()),
            &mut asking(&mut caller, saying("again"), "again".to_owned()),
        ]);
        println!("| {count} | {} |", times.map(|time| format!("{time:.1?}")).join(" | "));
    }
}

pub fn sizes() {
    let (project, runtime) = (Project::with(&["echo"]), runtime());
    let (host, mut client) = (runtime.block_on(host(&["echo"], "")), project.serve());
    let served = Served::start(&project, &[]);
    let user = served.user(&project, "bench");
    heading(&["each way", "library", "stdio", "HTTP", "`call`"]);
    for size in [100, 4000, 40_000, 400_000, 4_000_000] {
        let text: String = "A line of prose, and then a short one.\nCafé.\n"
            .chars()
            .cycle()
            .take(size * 45 / 46)
            .collect();
        let (request, quoted) = (saying(&text), json!(text).to_string());
        let post = async || user.post("/mcp", &request).send().await?.text().await;
        project.write("input", &text);
        let times = race([
            &mut || {
                let said = runtime.block_on(host.call("echo.say", json!({"text": text})));
                assert!(said.unwrap().text() == text)
            },
            &mut asking(&mut client, request.clone(), quoted.clone()),
            &mut || assert!(runtime.block_on(post()).unwrap().contains(&quoted)),
            &mut || {
                assert!(project.run(&["call", "echo.say", "text@input"]).stdout.starts_with(&text))
            },
        ]);
        println!("| {size} B | {} |", times.map(|time| format!("{time:.1?}")).join(" | "));
    }
}

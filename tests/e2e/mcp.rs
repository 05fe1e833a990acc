//! `toolcrib serve` on standard input and output.

use std::{fs::File, process::Stdio};

use serde_json::json;

use crate::support::{Project, assert_says, client::Client, scripted};

#[test]
fn tools_are_listed_and_called() {
    let project = Project::with(&["echo"]);
    project.config("plugin.echo.only = ['count_vowels', 'shop.order', 'parse']");
    let mut client = project.serve();
    let tools = client.ask("tools/list", json!({}))["result"]["tools"].take();
    let summary = |at: usize| {
        json!([
            tools[at]["name"],
            tools[at]["annotations"]["readOnlyHint"],
            tools[at]["outputSchema"]["type"]
        ])
    };
    assert_eq!(
        [summary(0), summary(2)],
        [json!(["echo__count_vowels", true, null]), json!(["echo__shop__order", false, "object"])]
    );

    let counted = client.call("echo__count_vowels", json!({"text": "queue"}));
    assert_eq!(counted, json!({"content": [{"type": "text", "text": "4"}], "isError": false}));
    assert_eq!(
        client.call("echo.shop.order", json!({"items": []}))["structuredContent"],
        json!({"items": [], "note": null})
    );

    let failed = client.call("echo__parse", json!({"text": "x"}));
    assert_eq!(
        (&failed["isError"], &failed["content"][0]["text"]),
        (&json!(true), &json!("`echo.parse` failed: invalid digit found in string"))
    );
    assert_eq!(client.ask("tools/call", json!({"name": "nope"}))["error"]["code"], -32602);
    assert_eq!(client.close(), Some(0));
}

#[test]
fn a_cancelled_call_frees_its_slot() {
    let project = Project::with(&["mischief"]);
    let mut client = project.trusted("limits = { concurrency = 1, timeout = '1h' }").serve();
    client.call("mischief__misbehave", json!({"how": ""}));
    let id = client
        .send("tools/call", json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}}));
    client.ask("ping", json!({}));
    client.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(client.call("mischief__chatter", json!({"lines": 3}))["content"][0]["text"], "done");
}

#[test]
fn calls_that_come_together_are_each_answered_though_input_then_closes() {
    let project = Project::with(&["echo", "mischief"]);
    let mut client = project.config("plugin.mischief.limits.timeout = '1s'").serve();
    client.call("echo__say", json!({"text": ""}));
    let request = |id: u32, name: &str, arguments| {
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}).to_string()
    };
    let quick = (1..=500).map(|id| request(id, "echo__say", json!({"text": id.to_string()})));
    // The last is still under way when the input ends, however long the others take.
    let slow = request(0, "mischief__misbehave", json!({"how": "sleep"}));
    client.write_line(&quick.chain([slow]).collect::<Vec<_>>().join("\n"));
    client.end_input();
    let mut replies: Vec<_> = (0..=500).map(|_| client.reply()).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_says(&replies[0], &["its time limit"]);
    for (id, reply) in replies.iter().enumerate().skip(1) {
        assert_eq!(reply["result"]["content"][0]["text"], id.to_string());
    }
    assert_eq!(client.close(), Some(0));
}

#[test]
fn a_client_keeps_its_instance() {
    let project = Project::with(&["counter"]);
    let mut client = project.serve();
    assert_eq!(
        [1, 2].map(|_| client.call("counter__next", json!({}))["content"][0]["text"].take()),
        ["1", "2"]
    );
}

#[test]
fn the_handshake_does_not_wait_for_the_load() {
    let project = Project::with(&[]);
    project.write("plugins/x.wasm", scripted("describe=sleep")).trusted("limits.timeout = '1h'");
    let mut client = project.serve();
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
    assert_eq!(client.close(), Some(0));
}

#[test]
fn a_failed_load_is_the_reply_to_the_first_request() {
    for (path, phrase) in [
        ("plugins/x.wasm", "plugins/x.wasm: this is not a WebAssembly binary"),
        ("toolcrib.toml", "toolcrib.toml:1"),
    ] {
        let project = Project::with(&[]);
        let mut client =
            Client::start(project.write(path, "oops").command(&["serve"]).stderr(Stdio::null()));
        assert_says(&client.ask("tools/list", json!({}))["error"]["message"], &[phrase]);
        assert_eq!(client.server.wait().unwrap().code(), Some(2));
    }
}

#[test]
fn input_and_output_may_be_files() {
    let project = Project::with(&["echo"]);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": "echo__say", "arguments": {"text": "from a file"}, "_meta": meta});
    project.write(
        "in",
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        ),
    );
    project.run(&["list"]).ok();
    let (input, output) = (project.root().join("in"), project.root().join("out"));
    let status = project
        .command(&["serve"])
        .stdin(File::open(input).unwrap())
        .stdout(File::create(&output).unwrap())
        .status();
    assert!(status.unwrap().success());
    assert_says(std::fs::read_to_string(output).unwrap(), &["from a file"]);
}

#[test]
fn progress_and_logs_come_before_the_result_as_far_as_they_are_wanted() {
    let project = Project::with(&["conformance"]);
    let mut client = project.trusted("plugin.conformance.prefix = ''").serve();
    let heard = |client: &mut Client, params, key: &str| {
        assert_eq!(client.ask("tools/call", params)["result"]["isError"], false);
        client.heard.drain(..).map(|mut notice| notice["params"][key].take()).collect::<Vec<_>>()
    };
    let progress = json!({"name": "test_tool_with_progress", "_meta": {"progressToken": "p"}});
    assert_eq!(heard(&mut client, progress, "progress"), [0.0, 50.0, 100.0]);
    let logging = json!({"name": "test_tool_with_logging"});
    assert_eq!(heard(&mut client, logging.clone(), "data"), ["started", "working", "done"]);

    let flood =
        heard(&mut client, json!({"name": "flood", "arguments": {"lines": 50_000}}), "data");
    let left_out = flood
        .iter()
        .filter_map(|line| line.as_str()?.split_once(" messages came")?.0.parse::<usize>().ok());
    let lines = flood.iter().filter(|line| line.as_str().unwrap().starts_with("line"));
    assert!(flood.contains(&json!("line 50000")));
    assert_eq!(left_out.sum::<usize>() + lines.count(), 50_000);

    client.ask("logging/setLevel", json!({"level": "warning"}));
    assert!(heard(&mut client, logging, "data").is_empty());
    assert_eq!(heard(&mut client, json!({"name": "test_logging_tool"}), "level"), ["warning"]);
}

#[test]
fn a_line_that_cannot_be_read_is_answered_and_the_next_is_served() {
    let project = Project::with(&["echo"]);
    let mut client = project.config("limits.output = '1KiB'").serve();
    let call = |text: &str| {
        format!(
            r#""method":"tools/call","params":{{"name":"echo__say","arguments":{{"id":9,"text":{text}}}}}"#
        )
    };
    let (deep, long) =
        ("[".repeat(5000) + &"]".repeat(5000), json!("x".repeat(3 << 20)).to_string());
    for (line, id, code) in [
        ("not JSON".to_owned(), json!(null), -32700),
        (r#"{"jsonrpc":"2.0","id":"a","method":"tools/ca"#.to_owned(), json!("a"), -32700),
        (r#"{"id":4}"#.to_owned(), json!(4), -32600),
        (format!(r#"{{"jsonrpc":"2.0","id":5,{}}}"#, call(&deep)), json!(5), -32700),
        (format!(r#"{{"jsonrpc":"2.0","id":6,{}}}"#, call(&long)), json!(6), -32600),
        (format!(r#"{{{},"jsonrpc":"2.0","id":7}}"#, call(&long)), json!(7), -32600),
    ] {
        client.write_line(&line);
        let reply: serde_json::Value = serde_json::from_str(&client.read_line()).unwrap();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{reply}");
    }
    client.write_line("\r");
    client.write_line(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":3}"#);
    assert_eq!(client.call("echo__say", json!({"text": "a"}))["content"][0]["text"], "a");
}

#[test]
fn a_client_may_send_much_before_it_reads() {
    let project = Project::with(&["echo"]);
    let (mut client, text) = (project.serve(), "x".repeat(100_000));
    for _ in 0..50 {
        client.send("tools/call", json!({"name": "echo__say", "arguments": {"text": text}}));
    }
    (0..50).for_each(|_| assert!(client.read_line().contains(&text)));
}

#[cfg(unix)]
#[test]
fn a_signal_lets_the_call_under_way_end() {
    let project = Project::with(&["mischief"]);
    let mut client = project.config("limits.timeout = '3s'").serve();
    let params = json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}, "_meta": {"progressToken": 1}});
    client.send("tools/call", params);
    assert_says(client.read_line(), &["notifications/progress"]);
    let pid = client.server.id().to_string();
    assert!(project.program("kill").arg(pid).status().unwrap().success());
    assert_says(client.read_line(), &["its time limit"]);
    assert_eq!(client.server.wait().unwrap().code(), Some(0));
}

#[test]
fn schemas_are_listed_in_a_form_that_clients_take() {
    let script = r#"input={"type": "object", "anyOf": [{"properties": {"tags": {"type": "array"}}}]}
output={"type": "object"}
structured=[]"#;
    let project = Project::with(&[]);
    let mut client = project.write("plugins/x.wasm", scripted(script)).serve();
    let expected =
        json!({"type": "object", "properties": {"tags": {"type": "array", "items": {}}}});
    assert_eq!(client.ask("tools/list", json!({}))["result"]["tools"][0]["inputSchema"], expected);
    assert_says(client.call("x__run", json!({})), &["not the object that its schema promises"]);
}

#[test]
fn a_client_of_the_later_era_hears_of_the_changes_that_it_listens_for() {
    let project = Project::with(&["echo"]);
    let mut client = Client::without_handshake(&mut project.command(&["serve"]));
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    client.ask("tools/list", json!({"_meta": meta}));
    let wanted = json!({"promptsListChanged": true, "resourcesListChanged": true});
    client.send("subscriptions/listen", json!({"_meta": meta, "notifications": wanted}));
    assert_says(client.read_line(), &["acknowledged"]);
    project.config("plugin.echo.only = []");
    assert_says(client.read_line(), &["notifications/prompts/list_changed"]);
    assert_says(client.read_line(), &["notifications/resources/list_changed"]);
}

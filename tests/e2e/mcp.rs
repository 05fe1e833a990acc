//! `toolcrib serve` on standard input and output.

use std::{fs::File, process::Stdio};

use serde_json::json;

use crate::support::{Project, assert_says, scripted};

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
    let mut client = project.config("limits = { concurrency = 1, timeout = '1h' }").serve();
    client.call("mischief__misbehave", json!({"how": ""}));
    let id = client
        .send("tools/call", json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}}));
    client.ask("ping", json!({}));
    client.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(client.call("mischief__chatter", json!({"lines": 3}))["content"][0]["text"], "done");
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
    project.write("plugins/x.wasm", scripted("describe=sleep")).config("limits.timeout = '1h'");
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
        let mut client = crate::support::client::Client::start(
            project.write(path, "oops").command(&["serve"]).stderr(Stdio::null()),
        );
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

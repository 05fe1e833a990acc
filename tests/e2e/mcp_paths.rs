//! On standard input, a call takes a short path past rmcp's loop. It must answer as rmcp's path does.

use std::{process::Stdio, time::Duration};

use serde_json::{Value, json};

use crate::support::{Process, Project, client::Client};

/// The short path takes only a request with no unknown field, so one with this goes through rmcp.
const UNKNOWN_FIELD: &str = "x-through-rmcp";

struct Path {
    client: Client,
    is_through_rmcp: bool,
}

impl Path {
    fn both(project: &Project) -> [Self; 2] {
        [false, true].map(|is_through_rmcp| Self { client: project.serve(), is_through_rmcp })
    }

    fn send(&mut self, id: &Value, params: &Value) {
        let mut request =
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        if self.is_through_rmcp {
            request[UNKNOWN_FIELD] = true.into();
        }
        self.client.write_line(&request.to_string());
    }

    /// The notifications that a call causes, and then its reply.
    fn exchange(&mut self, id: &Value, params: &Value) -> Vec<Value> {
        self.send(id, params);
        let reply = self.client.reply();
        self.client.heard.drain(..).chain([reply]).collect()
    }
}

#[test]
fn both_paths_give_the_same_replies_progress_and_logs() {
    let project = Project::with(&["conformance", "echo", "mischief"]);
    project.write("plugins/p/skills/k/SKILL.md", "---\ndescription: A skill.\n---\nDo it.");
    project.trusted("plugin.conformance.prefix = ''\nplugin.mischief.limits.timeout = '200ms'");
    let later_era = |version: &str| json!({"io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {}});
    let mut paths = Path::both(&project);
    for (params, messages) in [
        (json!({"name": "echo__say", "arguments": {"text": "é\n"}}), 1),
        (json!({"name": "echo.shop.order", "arguments": {"items": []}}), 1),
        (json!({"name": "echo__say", "arguments": {"text": 5}}), 1),
        (json!({"name": "echo__say", "arguments": null}), 1),
        (json!({"name": "echo__parse", "arguments": {"text": "x"}}), 1),
        (json!({"name": "nope"}), 1),
        (json!({"name": "load_skill", "arguments": {"name": "k"}}), 1),
        (json!({"name": "test_image_content"}), 1),
        (json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}}), 1),
        (json!({"name": "test_tool_with_progress", "_meta": {"progressToken": "p"}}), 4),
        (json!({"name": "test_tool_with_progress", "_meta": {"progressToken": 7}}), 4),
        (json!({"name": "test_tool_with_logging"}), 4),
        (json!({"name": "test_tool_with_logging", "_meta": later_era("2026-07-28")}), 1),
        (json!({"name": "echo__calls", "_meta": later_era("2099-01-01")}), 1),
        (json!({"name": "echo__calls", "task": {"ttl": 1}}), 1),
    ] {
        for id in [json!(41), json!("an id")] {
            let [short, long] = paths.each_mut().map(|path| path.exchange(&id, &params));
            assert_eq!(short, long, "{params}");
            assert_eq!((short.len(), &short[short.len() - 1]["id"]), (messages, &id), "{short:?}");
        }
    }
}

#[test]
fn on_both_paths_a_cancelled_call_is_stopped_and_gets_no_reply() {
    let project = Project::with(&["mischief"]);
    project.trusted("audit = 'audit.jsonl'\nlimits = { concurrency = 1, timeout = '1h' }");
    for mut path in Path::both(&project) {
        let sleep = json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}, "_meta": {"progressToken": 1}});
        path.send(&json!("slow"), &sleep);
        assert!(path.client.read_line().contains("notifications/progress"));
        path.client.notify("notifications/cancelled", json!({"requestId": "slow"}));
        // There is one slot, so this can run only once the first call has stopped.
        let next = path.exchange(
            &json!("next"),
            &json!({"name": "mischief__chatter", "arguments": {"lines": 1}}),
        );
        assert_eq!((next.len(), &next[0]["id"]), (1, &json!("next")), "{next:?}");
        assert_eq!(path.client.ask("ping", json!({}))["result"], json!({}));
        assert_eq!(path.client.close(), Some(0));
    }
    let audit = std::fs::read_to_string(project.root().join("audit.jsonl")).unwrap();
    assert_eq!(audit.matches(r#""outcome":"cancelled""#).count(), 2, "{audit}");
}

#[test]
#[should_panic(expected = "killed at the deadline")]
fn the_tests_client_fails_at_its_deadline_if_no_reply_comes() {
    let project = Project::with(&["echo"]);
    let mut command = project.command(&["serve"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    Client::of(Process::with_deadline(&mut command, Duration::from_millis(200))).reply();
}

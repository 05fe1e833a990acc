//! An MCP server of one era or the other, with a tool for each way to behave.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
};

use serde_json::{Value, json};

static HAS_GROWN: AtomicBool = AtomicBool::new(false);
static CANCELLED: AtomicUsize = AtomicUsize::new(0);

/// The messages to send for `message`. A `stateless` server speaks only 2026-07-28, and any other only 2025.
pub fn answer(message: &Value, stateless: bool) -> Vec<Value> {
    let (params, capabilities) = (&message["params"], json!({"tools": {"listChanged": true}}));
    let mut messages = Vec::new();
    let mut result = match message["method"].as_str().unwrap_or_default() {
        "notifications/cancelled" => {
            CANCELLED.fetch_add(1, Ordering::SeqCst);
            return messages;
        }
        _ if message.get("id").is_none() => return messages,
        "initialize" if !stateless => {
            json!({"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": {"name": "test", "version": "1"}})
        }
        "server/discover" if stateless => {
            json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities})
        }
        "tools/list" => json!({"tools": tools()}),
        "tools/call" if params["name"] == "hang" => return messages,
        "tools/call" => {
            if params["name"] == "grow" {
                HAS_GROWN.store(true, Ordering::SeqCst);
                messages
                    .push(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            }
            if params["arguments"]["text"] == "slowly" {
                let progress =
                    json!({"progressToken": params["_meta"]["progressToken"], "progress": 7});
                return vec![
                    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}),
                ];
            }
            call(params["name"].as_str().unwrap(), &params["arguments"])
        }
        _ => {
            return vec![
                json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "no such method"}}),
            ];
        }
    };
    if stateless {
        assert_eq!(params["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
        (result["resultType"], result["ttlMs"], result["cacheScope"]) =
            (json!("complete"), json!(0), json!("private"));
    }
    messages.push(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
    messages
}

fn tools() -> Vec<Value> {
    let tool = |name, properties| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}, "annotations": {"readOnlyHint": true}});
    let plain = ["about", "crash", "fail", "grow", "hang", "link"]
        .into_iter()
        .chain(HAS_GROWN.load(Ordering::SeqCst).then_some("grown"));
    let mut tools: Vec<_> = plain.map(|name| tool(name, json!({}))).collect();
    tools.push(tool("echo", json!({"text": {"type": "string"}, "times": {"type": "integer"}})));
    tools.push(tool("look-ahead", json!({"text": {"type": "string", "pattern": "^(?!x)"}})));
    tools
}

fn call(name: &str, arguments: &Value) -> Value {
    let text = |text: String| json!([{"type": "text", "text": text}]);
    match name {
        "about" => json!({"content": [], "structuredContent": {
            "pid": std::process::id(),
            "arguments": std::env::args().skip(1).collect::<Vec<_>>(),
            "env": std::env::vars().collect::<BTreeMap<_, _>>(),
            "folder": std::env::current_dir().unwrap(),
            "cancelled": CANCELLED.load(Ordering::SeqCst),
        }}),
        "crash" => std::process::exit(3),
        "fail" => json!({"content": text("as asked".to_owned()), "isError": true}),
        "link" => json!({"content": [{"type": "resource_link", "uri": "test://a", "name": "A"}]}),
        _ => {
            json!({"content": text(arguments["text"].as_str().unwrap_or(name).repeat(arguments["times"].as_u64().unwrap_or(1) as usize))})
        }
    }
}

//! A model's server on loopback, in each wire format. It is as strict about requests as the real ones.
//!
//! The user's last message is its script: a JSON list with a step for each reply. A step is a list of
//! `[tool, arguments]`, or a word below. After the last, it repeats the last results that it was sent.

use std::{
    convert::Infallible,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

pub const APIS: [&str; 3] = ["openai", "anthropic", "openai-responses"];

#[derive(Clone)]
pub struct Model {
    port: u16,
    asked: Arc<Mutex<Vec<Asked>>>,
}

/// A request, in terms that all formats share.
#[derive(Debug, Clone, Default)]
pub struct Asked {
    pub body: Value,
    pub headers: HeaderMap,
    pub system: String,
    pub tools: Vec<String>,
    pub said: Vec<String>,
    /// The results of each turn since the user's last message.
    pub results: Vec<Vec<String>>,
}

/// One step that calls one tool.
pub fn call(tool: &str, arguments: Value) -> Value {
    json!([[tool, arguments]])
}

/// One step that hands `script` to a sub-agent.
pub fn delegate(agent: &str, script: Value) -> Value {
    call(&format!("agent-{agent}"), json!({"input": script.to_string()}))
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), asked: Arc::default() };
        let routes = Router::new()
            .route("/v1/chat/completions", post(answer))
            .route("/v1/responses", post(answer))
            .route("/v1/messages", post(answer));
        let routes = routes.layer(DefaultBodyLimit::disable()).with_state(model.clone());
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                axum::serve(listener.tap_io(|stream| stream.set_nodelay(true).unwrap()), routes)
                    .await
            })
        });
        model
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The config's line for it as the default model.
    pub fn config(&self, api: &str) -> String {
        let path = if api == "anthropic" { "" } else { "/v1" };
        format!(
            "model.default.api = '{api}'\nmodel.default.url = 'http://{}{path}'\nmodel.default.name = 'test-max'\n",
            self.address()
        )
    }

    /// The requests since the last time.
    pub fn asked(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(content: &Value) -> String {
    content.as_str().map_or_else(
        || items(content).filter_map(|block| block["text"].as_str()).collect(),
        str::to_owned,
    )
}

fn read(body: &Value, headers: HeaderMap, is_anthropic: bool) -> Result<Asked, &'static str> {
    let require = |holds: bool, rule| holds.then_some(()).ok_or(rule);
    require(
        body["stream"] == true && body["model"] == "test-max" && body["max_tokens"].is_u64(),
        "stream, model and max_tokens",
    )?;
    require(is_anthropic == headers.contains_key("anthropic-version"), "anthropic-version")?;
    let mut asked = Asked { system: text(&body["system"]), headers, ..Asked::default() };
    for tool in items(&body["tools"]) {
        let (tool, schema) =
            if is_anthropic { (tool, "input_schema") } else { (&tool["function"], "parameters") };
        let name = text(&tool["name"]);
        require(
            name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && tool[schema]["type"] == "object",
            "a tool",
        )?;
        asked.tools.push(name);
    }
    let (mut unanswered, mut ids) = (Vec::new(), Vec::new());
    for message in items(&body["messages"]) {
        let blocks = |kind: &'static str| {
            items(&message["content"]).filter(move |block| block["type"] == kind)
        };
        let results = blocks("tool_result").map(|block| (block, "tool_use_id"));
        let results: Vec<_> = results
            .chain((message["role"] == "tool").then_some((message, "tool_call_id")))
            .collect();
        for (result, key) in &results {
            require(
                unanswered.extract_if(.., |id| *id == &result[*key]).count() == 1,
                "a result answers no call",
            )?;
            asked.results.last_mut().unwrap().push(text(&result["content"]));
        }
        require(unanswered.is_empty() || message["role"] == "tool", "a call has no result")?;
        match message["role"].as_str() {
            Some("system") => asked.system = text(&message["content"]),
            Some("user") if results.is_empty() => {
                asked.said.push(text(&message["content"]));
                asked.results.clear();
            }
            Some("assistant") => {
                asked.results.push(Vec::new());
                for call in blocks("tool_use").chain(items(&message["tool_calls"])) {
                    let arguments = serde_json::from_str(&text(&call["function"]["arguments"]))
                        .unwrap_or(call["input"].clone());
                    require(
                        arguments.is_object() && !ids.contains(&&call["id"]),
                        "a call's arguments or id",
                    )?;
                    ids.push(&call["id"]);
                    unanswered.push(&call["id"]);
                }
            }
            _ => {}
        }
    }
    require(unanswered.is_empty(), "a call has no result")?;
    Ok(asked)
}

/// A request to the Responses API, in the form of one for a chat completion.
fn as_chat(body: &Value) -> Value {
    let mut messages = vec![json!({"role": "system", "content": body["instructions"]})];
    for item in items(&body["input"]) {
        match item["type"].as_str() {
            Some("function_call") => {
                if messages.last().unwrap()["role"] != "assistant" {
                    messages.push(json!({"role": "assistant"}));
                }
                let calls = &mut messages.last_mut().unwrap()["tool_calls"];
                *calls = items(calls)
                    .cloned()
                    .chain([json!({"id": item["call_id"], "function": item})])
                    .collect();
            }
            Some("function_call_output") => messages.push(
                json!({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}),
            ),
            _ => messages.push(item.clone()),
        }
    }
    let tools: Value = items(&body["tools"]).map(|tool| json!({"function": tool})).collect();
    json!({"model": body["model"], "stream": body["stream"], "max_tokens": body["max_output_tokens"], "messages": messages, "tools": tools})
}

async fn answer(
    State(model): State<Model>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let is_anthropic = uri.path() == "/v1/messages";
    let refuse = |status: u16, message: &str| {
        let error = Json(json!({"error": {"message": message}}));
        (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], error).into_response()
    };
    let is_responses = uri.path() == "/v1/responses";
    let shared = if is_responses { as_chat(&body) } else { body.clone() };
    let asked = match read(&shared, headers, is_anthropic) {
        Ok(asked) => Asked { body, ..asked },
        Err(rule) => return refuse(400, rule),
    };
    let (said, tries) = (asked.said.last().unwrap(), model.asked.lock().unwrap().len());
    model.asked.lock().unwrap().push(asked.clone());
    let step = serde_json::from_str::<Value>(said).unwrap_or_default()[asked.results.len()].clone();
    let words = match step.as_str() {
        Some("busy twice") if tries < 2 => return refuse([429, 503][tries], "busy"),
        Some("down") => return refuse(500, "it is down"),
        Some("bad key") => return refuse(401, &format!("{:?}", asked.headers)),
        Some(words) => words.to_owned(),
        None if step.is_array() => String::new(),
        None => asked.results.last().map_or(said.clone(), |results| results.join("\n")),
    };
    let calls = items(&step)
        .map(|call| (text(&call[0]), call[1].as_str().map_or(call[1].to_string(), str::to_owned)));
    let write = if is_anthropic {
        anthropic
    } else if is_responses {
        responses
    } else {
        openai
    };
    let mut events = write(&words, &calls.collect::<Vec<_>>(), step == "too long");
    if step == "break off" || step == "hang" {
        events.truncate(events.len() - 3);
    }
    let hangs = stream::iter((step == "hang").then(stream::pending)).flatten();
    let body = Body::from_stream(stream::iter(events).chain(hangs).map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream")], body).into_response()
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    <[_; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2)))
        .into_iter()
        .filter(|half| !half.is_empty())
}

/// Like some real servers, these give the same ids in every reply.
fn openai(words: &str, calls: &[(String, String)], is_cut: bool) -> Vec<String> {
    let chunk = |delta: Value, finish: Value| json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]});
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(halves(words).map(|half| json!({"content": half})));
    for (index, (name, arguments)) in calls.iter().enumerate() {
        deltas.push(json!({"tool_calls": [{"index": index, "id": format!("call_{index}"), "type": "function", "function": {"name": name, "arguments": ""}}]}));
        deltas.extend(halves(arguments).map(
            |half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}),
        ));
    }
    let finish = if is_cut {
        "length"
    } else if calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    };
    let end = [
        chunk(json!({}), finish.into()),
        json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}}),
    ];
    let chunks = deltas
        .into_iter()
        .map(|delta| chunk(delta, Value::Null))
        .chain(end)
        .map(|chunk| chunk.to_string());
    chunks.chain(["[DONE]".to_owned()]).map(|data| format!("data: {data}\n\n")).collect()
}

fn anthropic(words: &str, calls: &[(String, String)], is_cut: bool) -> Vec<String> {
    let mut events = vec![
        json!({"type": "message_start", "message": {"role": "assistant", "content": [], "usage": {"input_tokens": 7, "output_tokens": 1}}}),
        json!({"type": "ping"}),
    ];
    let said = (!words.is_empty())
        .then(|| (json!({"type": "text", "text": ""}), "text_delta", "text", words));
    let uses = calls.iter().enumerate().map(|(at, (name, arguments))| {
        (
            json!({"type": "tool_use", "id": format!("toolu_{at}"), "name": name, "input": {}}),
            "input_json_delta",
            "partial_json",
            &**arguments,
        )
    });
    for (index, (block, kind, key, whole)) in said.into_iter().chain(uses).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(halves(whole).map(|half| json!({"type": "content_block_delta", "index": index, "delta": {"type": kind, key: half}})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if is_cut {
        "max_tokens"
    } else if calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.extend([json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}), json!({"type": "message_stop"})]);
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"])))
        .collect()
}

fn responses(words: &str, calls: &[(String, String)], is_cut: bool) -> Vec<String> {
    let mut events = vec![
        json!({"type": "response.created", "response": {"status": "in_progress", "output": [], "error": null}}),
    ];
    let part = json!({"type": "output_text", "text": words, "annotations": []});
    let said = (!words.is_empty()).then(|| json!({"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": [part]}));
    let uses = calls.iter().enumerate().map(|(at, (name, arguments))| json!({"type": "function_call", "id": format!("fc_{at}"), "call_id": format!("call_{at}"), "name": name, "arguments": arguments}));
    let output: Vec<_> = said.into_iter().chain(uses).collect();
    for item in &output {
        events.push(json!({"type": "response.output_item.added", "item": {"type": item["type"]}}));
        if item["type"] == "message" {
            events.extend(
                halves(words)
                    .map(|half| json!({"type": "response.output_text.delta", "delta": half})),
            );
            events.push(json!({"type": "response.output_text.done", "text": words}));
        }
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    let (status, details) = if is_cut {
        ("incomplete", json!({"reason": "max_output_tokens"}))
    } else {
        ("completed", Value::Null)
    };
    let response = json!({"status": status, "incomplete_details": details, "error": null, "output": output, "usage": {"input_tokens": 7, "output_tokens": 3}});
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", text(&event["type"])))
        .collect()
}

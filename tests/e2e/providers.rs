//! The shapes that real providers send and demand, from their SDKs and their users' reports.

use serde_json::{Value, json};
use toolcrib::{
    agent::{Agent, Answer, Message, ModelError, Run, Stop},
    tool::{Content, Effect, Output, Tool},
};

use crate::support::{
    assert_says, builder,
    provider::{Provider, deltas, events, finish, says},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: Option<String>,
}

/// Runs an agent that has `t.say`, which repeats its `text`, and `t.draw`, which gives an image.
pub async fn run_with(config: &str, history: Vec<Message>, options: Run) -> Answer {
    let say = Tool::from_fn("say", "", async |Text { text }| {
        Ok::<_, String>(text.unwrap_or("nothing".into()))
    });
    let draw = Tool::from_output_fn("draw", "", async |_, _: Text| {
        let mut output = Output::from("drawn".to_owned());
        output
            .content
            .push(Content::Image { mime_type: "image/png".into(), data: b"pixels".to_vec() });
        Ok(output)
    });
    let vault = |name: &str| (name == "VAULT_KEY").then(|| "from-the-vault".to_owned());
    let host = builder(config)
        .secrets(vault)
        .tools("t", [say, draw].map(|tool| tool.with_effect(Effect::Read)));
    let ready = Agent::new("Help.")
        .plugins(["t"])
        .prepare(&host.load().await.unwrap().into())
        .await
        .unwrap();
    let mut options = options;
    options.history = history;
    ready.run("Go.", options).await
}

async fn run(provider: &Provider, api: &str) -> Answer {
    run_with(&provider.config(api), Vec::new(), Run::default()).await
}

/// A provider whose first reply is `first`, and whose later ones are `later`.
async fn first_then(first: String, later: String) -> Provider {
    Provider::start(move |_, before| (200, if before == 0 { first.clone() } else { later.clone() }))
        .await
}

fn results(answer: &Answer) -> Vec<&str> {
    let results = answer.messages.iter().filter_map(|message| match message {
        Message::Tool { content, .. } => Some(&**content),
        _ => None,
    });
    results.collect()
}

/// A delta with one fragment of a call. `null` leaves a field out.
fn fragment(
    index: impl Into<Value>,
    id: impl Into<Value>,
    name: impl Into<Value>,
    arguments: impl Into<Value>,
) -> Value {
    let present = |fields: Vec<(&str, Value)>| {
        Value::from_iter(fields.into_iter().filter(|(_, value)| !value.is_null()))
    };
    let function = present(vec![("name", name.into()), ("arguments", arguments.into())]);
    json!({"tool_calls": [present(vec![("index", index.into()), ("id", id.into()), ("function", function)])]})
}

const SAY: &str = "t__say";
const A: &str = r#"{"text":"a"}"#;
const B: &str = r#"{"text":"b"}"#;
const START: &str = r#"{"text":"#;
const END_A: &str = r#""a"}"#;
const END_B: &str = r#""b"}"#;

#[tokio::test]
async fn calls_are_put_together_however_they_are_streamed() {
    let (one, two) = (&["a"][..], &["a", "b"][..]);
    for (who, stream, expected) in [
        (
            "OpenAI, interleaved",
            json!([
                fragment(0, "x", SAY, START),
                fragment(1, "y", SAY, START),
                fragment(0, (), (), END_A),
                fragment(1, (), (), END_B)
            ]),
            two,
        ),
        ("Gemini, no index", json!([fragment((), "x", SAY, A), fragment((), "y", SAY, B)]), two),
        (
            "Gemini, no index and no id",
            json!([fragment((), "", SAY, A), fragment((), "", SAY, B)]),
            two,
        ),
        (
            "Gemini, split with no index",
            json!([fragment((), "x", SAY, START), fragment((), (), (), END_A)]),
            one,
        ),
        ("Ollama, one index", json!([fragment(0, "x", SAY, A), fragment(0, "y", SAY, B)]), two),
        (
            "the same call twice",
            json!([fragment(0, "x", SAY, A), fragment(0, "y", SAY, A)]),
            &["a", "a"],
        ),
        (
            "Databricks, the name as each id",
            json!([fragment(0, SAY, SAY, A), fragment(1, SAY, SAY, B)]),
            two,
        ),
        ("Databricks, {} first", json!([fragment(0, "x", SAY, "{}"), fragment(0, (), (), A)]), one),
        (
            "LM Studio, an id for each piece",
            json!([
                fragment(0, "x", SAY, ""),
                fragment(0, "y", "", START),
                fragment(0, "z", "", END_A)
            ]),
            one,
        ),
        (
            "MiniMax, the name in each piece",
            json!([
                fragment(0, "x", SAY, START),
                fragment(0, "", SAY, END_A),
                fragment(0, "", SAY, "")
            ]),
            one,
        ),
        ("a name in pieces", json!([fragment(0, "x", "t__", ()), fragment(0, (), "say", A)]), one),
        (
            "an index for each piece",
            json!([fragment(0, "x", SAY, START), fragment(1, (), (), END_A)]),
            one,
        ),
        (
            "indexes from one",
            json!([fragment(1, "x", SAY, START), fragment(1, (), (), END_A)]),
            one,
        ),
        (
            "announced at another index",
            json!([fragment(0, "x", SAY, ""), fragment(1, "x", SAY, A)]),
            one,
        ),
        ("a huge index", json!([fragment(4_000_000_000_u64, "x", SAY, A)]), one),
        (
            "the whole call again",
            json!([
                fragment(0, "x", SAY, START),
                fragment(0, (), (), END_A),
                fragment(0, "x", SAY, A)
            ]),
            one,
        ),
        ("llama.cpp, an object", json!([fragment(0, "x", SAY, json!({"text": "a"}))]), one),
        (
            "LocalAI, again at another index",
            json!([fragment(0, "x", SAY, A), fragment(1, "x", SAY, r#"{ "text": "a" }"#)]),
            one,
        ),
        (
            "the arguments again",
            json!([
                fragment(0, "x", SAY, A),
                fragment(0, (), (), A),
                fragment(0, (), SAY, "{}"),
                fragment(0, (), SAY, "\n")
            ]),
            one,
        ),
        (
            "one id, and an index for each piece",
            json!([fragment(0, "x", SAY, START), fragment(1, "x", (), END_A)]),
            one,
        ),
        (
            "braces in a string",
            json!([fragment(0, "x", SAY, r#"{"text":"\"}"#), fragment(0, (), SAY, r#"{"}"#)]),
            &[r#""}{"#],
        ),
        ("no arguments", json!([fragment(0, "x", SAY, ())]), &["nothing"]),
        ("the old `function_call`", json!([{"function_call": {"name": SAY, "arguments": A}}]), one),
        (
            "nulls",
            json!([{"content": null, "tool_calls": null, "function_call": null, "refusal": null}, null, fragment(0, "x", SAY, A)]),
            one,
        ),
    ] {
        for reason in ["tool_calls", "stop"] {
            let provider =
                first_then(deltas(stream.clone()) + &finish(reason), says("done").1).await;
            let answer = run(&provider, "openai").await;
            assert_eq!((&answer.stop, &results(&answer)[..]), (&Stop::Done, expected), "{who}");
        }
    }
}

#[tokio::test]
async fn a_whole_reply_counts_however_it_is_framed() {
    let (hi, stop) = (deltas(json!([{"content": "hi"}])), finish("stop"));
    let whole = json!({"choices": [{"message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}]});
    for (who, body) in [
        ("no [DONE]", format!("{hi}{}", stop.replace("data: [DONE]\n\n", ""))),
        ("no reason", format!("{hi}data: [DONE]")),
        ("no blank lines", format!("{hi}{stop}").replace("\n\n", "\n")),
        (
            "CRLF, a mark and no space",
            format!("\u{feff}{hi}{stop}").replace('\n', "\r\n").replace("data: ", "data:"),
        ),
        ("OpenRouter's comments", format!(": PROCESSING\n\nevent: message\nid: 1\n{hi}{stop}")),
        ("an event on several lines", format!("{}{stop}", hi.replace("[{", "[\ndata: {"))),
        (
            "Azure's filter results",
            events(json!([{"choices": []}, {"choices": null}, {"choices": [{"delta": null}]}]))
                + &hi
                + &stop,
        ),
        (
            "Mistral's parts",
            deltas(
                json!([{"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "hi"}]}]),
            ) + &stop,
        ),
        ("Together's `eos`", hi.clone() + &finish("eos")),
        ("a server that does not stream", format!("{whole:#}")),
    ] {
        let answer = run(&first_then(body, String::new()).await, "openai").await;
        assert_eq!((answer.stop, &*answer.text), (Stop::Done, "hi"), "{who}");
    }
}

fn anthropic(blocks: Value, reason: &str) -> String {
    let start = |(index, block): (usize, &Value)| json!({"type": "content_block_start", "index": index, "content_block": block});
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100});
    let first = json!({"type": "message_start", "message": {"usage": usage}});
    let last = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}});
    events(
        [first]
            .into_iter()
            .chain(blocks.as_array().unwrap().iter().enumerate().map(start))
            .chain([last])
            .collect(),
    )
}

fn response(status: &str, output: Value, more: Value) -> String {
    let mut response = json!({"status": status, "output": output});
    more.as_object().into_iter().flatten().for_each(|(key, value)| response[key] = value.clone());
    events(json!([{"type": format!("response.{status}"), "response": response}]))
}

fn message(part: Value) -> Value {
    json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]})
}

fn done_in(api: &str) -> String {
    match api {
        "openai" => says("done").1,
        "anthropic" => anthropic(json!([{"type": "text", "text": "done"}]), "end_turn"),
        _ => response(
            "completed",
            json!([message(json!({"type": "output_text", "text": "done"}))]),
            json!({}),
        ),
    }
}

#[tokio::test]
async fn a_failure_is_never_an_answer() {
    let (half, text) =
        (deltas(json!([{"content": "half"}])), json!([{"type": "text", "text": "half"}]));
    let ends = |reason| half.clone() + &finish(reason);
    for (api, body, phrase) in [
        ("openai", ends("error"), "ended it with `error`"),
        ("openai", ends("abort"), "ended it with `abort`"),
        ("openai", ends("insufficient_system_resource"), "`insufficient_system_resource`"),
        ("openai", ends("something_new"), "`something_new`"),
        ("openai", ends("content_filter"), "declined to answer"),
        ("openai", ends("model_length"), "context is full"),
        (
            "openai",
            ends("length").replace("data: [DONE]\n\n", &finish("stop")),
            "raise the agent's `maxTokens`",
        ),
        (
            "openai",
            deltas(json!([{"refusal": "I will "}, {"refusal": "not."}])) + &finish("stop"),
            "declined to answer: I will not.",
        ),
        ("openai", deltas(json!([{"content": " \n"}])) + &finish("stop"), "reply is empty"),
        (
            "openai",
            deltas(json!([{"reasoning_content": "Hm."}])) + &finish("stop"),
            "reply is empty",
        ),
        ("openai", ends("tool_calls"), "asked for tools, and named none"),
        (
            "openai",
            deltas(json!([fragment(0, "x", (), A)])) + &finish("tool_calls"),
            "names no tool",
        ),
        ("openai", half.clone(), "ended the stream early"),
        (
            "openai",
            half.clone() + &events(json!([{"error": "out of memory"}])) + "data: [DONE]\n\n",
            "out of memory",
        ),
        (
            "openai",
            half.clone()
                + &events(json!([{"choices": [{"error": {"code": 502, "message": "gone"}}]}])),
            "502: gone",
        ),
        (
            "openai",
            half.clone()
                + r#"error: {"code": 400, "message": "exceeds the available context size"}"#,
            "context is full",
        ),
        (
            "openai",
            half.clone() + "event: error\ndata: {\"message\": \"lost\"}\n\ndata: [DONE]\n\n",
            "broke off: lost",
        ),
        (
            "openai",
            half.clone()
                + &events(json!([{"error_code": "INTERNAL_ERROR", "message": "lost"}]))
                + "data: [DONE]\n\n",
            "broke off: lost",
        ),
        ("openai", half.clone() + "data: {broken\n\n", "not JSON"),
        ("openai", format!("data: {}", "a".repeat(17 << 20)), "too long"),
        (
            "openai",
            deltas(json!([{"details": vec![json!({"data": 0}); 2000]}])).repeat(400),
            "too long",
        ),
        (
            "openai",
            deltas((0..1001).map(|index| fragment(index, "x", SAY, A)).collect()),
            "too long",
        ),
        ("anthropic", anthropic(text.clone(), "refusal"), "declined to answer"),
        ("anthropic", anthropic(text.clone(), "model_context_window_exceeded"), "context is full"),
        ("anthropic", anthropic(text, "pause_turn"), "`pause_turn`"),
        ("anthropic", anthropic(json!([]), "end_turn"), "reply is empty"),
        (
            "openai-responses",
            response(
                "completed",
                json!([message(json!({"type": "output_text", "text": "half"}))]),
                json!({"usage": {"output_tokens": 4096}}),
            ),
            "raise the agent's `maxTokens`",
        ),
        (
            "openai-responses",
            response(
                "completed",
                json!([message(json!({"type": "refusal", "refusal": "No."}))]),
                json!({}),
            ),
            "declined to answer: No.",
        ),
        (
            "openai-responses",
            response(
                "incomplete",
                json!([]),
                json!({"incomplete_details": {"reason": "content_filter"}}),
            ),
            "declined to answer",
        ),
        (
            "openai-responses",
            response(
                "failed",
                json!([]),
                json!({"error": {"code": "context_length_exceeded", "message": "Too much."}}),
            ),
            "context is full: Too much.",
        ),
    ] {
        let provider = first_then(body, done_in(api)).await;
        assert_says(run(&provider, api).await.stop, &[phrase]);
    }
}

#[tokio::test]
async fn a_failure_before_any_output_is_tried_again() {
    for (api, body) in [
        ("openai", String::new()),
        ("openai", "data: {\"choi".to_owned()),
        ("openai", deltas(json!([{"reasoning": "Hm."}, fragment(0, "x", SAY, START)]))),
        ("openai", finish("insufficient_system_resource")),
        (
            "openai",
            events(json!([{"error": {"code": 429, "message": "slow down"}, "choices": []}])),
        ),
        (
            "anthropic",
            events(
                json!([{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]),
            ),
        ),
        (
            "openai-responses",
            response(
                "failed",
                json!([]),
                json!({"error": {"code": "server_error", "message": "Oops."}}),
            ),
        ),
    ] {
        let answer = run(&first_then(body.clone(), done_in(api)).await, api).await;
        assert_eq!((answer.stop, answer.messages.len()), (Stop::Done, 2), "{body}");
    }
}

#[tokio::test]
async fn what_a_provider_attaches_comes_back_to_it_and_to_no_other() {
    let chat = |before: Value| {
        deltas(before) + &deltas(json!([fragment(0, "x", SAY, A)])) + &finish("tool_calls")
    };
    let mut signed = fragment((), "x", SAY, A);
    signed["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "secret"}});
    let detail = |text: &str, signature: Value| json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]});
    let summary = |text: &str, signature: &str| json!({"content": [{"type": "reasoning", "summary": [{"type": "summary_text", "text": text, "signature": signature}]}]});
    let (thinking, reasoning) = (
        json!({"type": "thinking", "thinking": "Hm.", "signature": "secret"}),
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret"}),
    );
    for (api, first, at, expected) in [
        (
            "openai",
            chat(json!([{"reasoning_content": "sec"}, {"reasoning_content": "ret"}])),
            "/messages/2/reasoning_content",
            json!("secret"),
        ),
        (
            "openai",
            deltas(json!([signed])) + &finish("stop"),
            "/messages/2/tool_calls/0/extra_content/google/thought_signature",
            json!("secret"),
        ),
        (
            "openai",
            chat(json!([detail("H", json!(null)), detail("m.", json!("secret"))])),
            "/messages/2/reasoning_details",
            detail("Hm.", json!("secret"))["reasoning_details"].take(),
        ),
        (
            "openai",
            chat(json!([summary("H", ""), summary("m.", "secret")])),
            "/messages/2/content",
            summary("Hm.", "secret")["content"].take(),
        ),
        (
            "anthropic",
            anthropic(
                json!([thinking, {"type": "tool_use", "id": "x", "name": SAY, "input": {"text": "a"}}]),
                "tool_use",
            ),
            "/messages/1/content/0",
            thinking,
        ),
        (
            "openai-responses",
            response(
                "completed",
                json!([reasoning, {"type": "function_call", "id": "fc_1", "call_id": "x", "name": SAY, "arguments": A}]),
                json!({}),
            ),
            "/input/1",
            reasoning,
        ),
    ] {
        let provider = first_then(first, done_in(api)).await;
        let answer = run(&provider, api).await;
        assert_eq!(
            (results(&answer), provider.bodies()[1].pointer(at)),
            (vec!["a"], Some(&expected)),
            "{at}"
        );

        let stored: Vec<Message> =
            serde_json::from_str(&json!(answer.messages).to_string()).unwrap();
        run_with(&provider.config(api), stored.clone(), Run::default()).await;
        assert_eq!(provider.bodies()[2].pointer(at), Some(&expected), "{at}");
        run_with(&provider.config(api).replace("'m'", "'other'"), stored, Run::default()).await;
        assert!(!provider.bodies()[3].to_string().contains("secret"), "{at}");
    }
}

#[tokio::test]
async fn a_request_is_adapted_once_to_what_its_server_refuses() {
    type Rule = fn(&Value) -> bool;
    let rules: [(Rule, u16, Value); _] = [
        (
            |body| body.get("max_tokens").is_some(),
            400,
            json!({"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}),
        ),
        (
            |body| body.get("stream_options").is_some(),
            400,
            json!({"message": "json: unknown field \"stream_options\""}),
        ),
        (
            |body| body.get("stream_options").is_some(),
            422,
            json!({"message": {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}}),
        ),
        (
            |body| body["messages"][2].get("reasoning_content").is_some(),
            400,
            json!({"error": {"message": "property 'reasoning_content' is unsupported"}}),
        ),
        (
            |body| {
                body["messages"][3]["role"] == "tool" && body["messages"][3]["name"] != "t__draw"
            },
            400,
            json!([{"error": {"message": "function_response.name: Name cannot be empty."}}]),
        ),
        (
            |body| body["messages"][3]["tool_call_id"].as_str().is_some_and(|id| id.len() != 9),
            400,
            json!({"message": "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9."}),
        ),
        (
            |body| {
                body["messages"][5]["role"] == "assistant"
                    && body["messages"][5]["reasoning_content"].is_null()
            },
            400,
            json!({"error": {"message": "The `reasoning_content` in the thinking mode must be passed back to the API."}}),
        ),
        (
            |body| body["messages"][4]["role"] == "user",
            400,
            json!({"message": "Unexpected role 'user' after role 'tool'"}),
        ),
        (
            |body| body.to_string().contains("image_url"),
            500,
            json!({"error": {"message": "image input is not supported by a-thinking-model"}}),
        ),
    ];
    for (breaks, status, refusal) in rules {
        let name = refusal.to_string();
        let provider = Provider::start(move |body, _| {
            match body.to_string().matches(r#""role":"tool""#).count() {
                _ if breaks(body) => (status, refusal.to_string()),
                0 => (
                    200,
                    deltas(
                        json!([{"reasoning_content": "Hm."}, fragment(0, "x", "t__draw", "{}")]),
                    ) + &finish("tool_calls"),
                ),
                1 => (200, deltas(json!([fragment(0, "y", SAY, A)])) + &finish("tool_calls")),
                _ => says("done"),
            }
        })
        .await;
        assert_eq!(run(&provider, "openai").await.stop, Stop::Done, "{name}");
        assert_eq!(provider.bodies().len(), 4, "{name}");
        let last = provider.bodies().pop().unwrap().to_string();
        assert!(!last.contains("strict") && !last.contains(r#""content":"""#), "{last}");
        assert_eq!(last.contains("image_url"), !name.contains("image"), "{name}");
    }
}

#[tokio::test]
async fn a_tools_image_reaches_the_model_unless_the_config_says_no() {
    let draw = json!({"type": "tool_use", "id": "x", "name": "t__draw", "input": {}});
    let call =
        json!({"type": "function_call", "call_id": "x", "name": "t__draw", "arguments": "{}"});
    for (api, first, at) in [
        (
            "openai",
            deltas(json!([fragment(0, "x", "t__draw", "{}")])) + &finish("tool_calls"),
            "/messages/4/content/1/image_url/url",
        ),
        (
            "anthropic",
            anthropic(json!([draw]), "tool_use"),
            "/messages/2/content/0/content/1/source/data",
        ),
        (
            "openai-responses",
            response("completed", json!([call]), json!({})),
            "/input/2/output/1/image_url",
        ),
    ] {
        let provider = first_then(first.clone(), done_in(api)).await;
        assert_eq!(results(&run(&provider, api).await), ["drawn\n[image/png, 6 B]"]);
        assert_says(provider.bodies()[1].pointer(at).unwrap(), &["cGl4ZWxz"]);

        let provider = first_then(first, done_in(api)).await;
        run_with(&(provider.config(api) + "images = false"), Vec::new(), Run::default()).await;
        let sent = provider.bodies()[1].to_string();
        assert!(sent.contains("cannot be shown") && !sent.contains("cGl4ZWxz"), "{sent}");
    }
}

#[tokio::test]
async fn an_answer_keeps_its_reasoning_and_roles_alternate_after_a_failed_run() {
    let provider =
        first_then(deltas(json!([{"reasoning_content": "Hm."}])) + &says("One.").1, says("Two.").1)
            .await;
    let mut history = run(&provider, "openai").await.messages;
    history.push(Message::User { content: "Unanswered.".into() });
    run_with(&provider.config("openai"), history, Run::default()).await;
    let expected = [
        json!({"reasoning_content": "Hm.", "role": "assistant", "content": "One."}),
        json!({"role": "user", "content": "Unanswered.\n\nGo."}),
    ];
    assert_eq!(provider.bodies()[1]["messages"].as_array().unwrap()[2..], expected);
}

#[tokio::test]
async fn a_call_that_a_response_only_announces_is_made() {
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "x", "name": SAY, "arguments": ""});
    let stream = events(json!([
        {"type": "response.output_text.delta", "delta": "Let me."},
        {"type": "response.output_item.added", "item": call},
        {"type": "response.function_call_arguments.delta", "item_id": "fc_1", "delta": START},
        {"type": "response.function_call_arguments.done", "item_id": "fc_1", "arguments": A},
        {"type": "response.completed", "response": {"output": []}},
    ]));
    let provider = first_then(stream, done_in("openai-responses")).await;
    assert_eq!(results(&run(&provider, "openai-responses").await), ["a"]);
    assert_says(&provider.bodies()[1], &["Let me."]);
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_and_its_cached_tokens_count() {
    let provider = first_then(done_in("anthropic"), String::new()).await;
    let usage = run(&provider, "anthropic").await.usage;
    assert_eq!((usage.input_tokens, usage.cached_tokens, usage.output_tokens), (111, 10, 5));
    for at in ["/system/0/cache_control/type", "/messages/0/content/0/cache_control/type"] {
        assert_eq!(provider.bodies()[0].pointer(at).unwrap(), "ephemeral");
    }
}

#[tokio::test]
async fn headers_and_extra_fields_are_sent_and_a_key_in_a_header_is_not_shown() {
    let provider =
        Provider::start(|_, _| (401, "neither from-the-vault nor written-out is a key".into()))
            .await;
    let more = "headers = { api-key = '${VAULT_KEY}', x-other = 'Token written-out' }\nextra = { temperature = 0.5, max_tokens = 7 }";
    let answer = run_with(&(provider.config("openai") + more), Vec::new(), Run::default()).await;
    assert_eq!(
        answer.stop,
        Stop::Model(ModelError::Refused(401, "neither [key] nor [key] is a key".into()))
    );
    let body = &provider.bodies()[0];
    assert_eq!(provider.first_headers()["api-key"], "from-the-vault");
    assert_eq!((&body["temperature"], &body["max_tokens"]), (&json!(0.5), &json!(7)));

    let own = toolcrib::Config::parse(&(provider.config("openai") + "extra.stream = false"));
    assert_says(own.unwrap_err(), &["`extra` cannot set `stream`"]);
}

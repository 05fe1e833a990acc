//! A conversation that outgrows the model's context goes on.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolcrib::agent::{Event, Message, Run, Stop};

use crate::{
    providers::run_with,
    support::{
        assert_says,
        provider::{Provider, deltas, finish, says},
    },
};

/// Twenty exchanges, each with a question, a call, its result and an answer.
fn history(result_bytes: usize, answer_bytes: usize) -> Vec<Message> {
    let exchange = |number: usize| {
        let id = format!("call{number}");
        [
            json!({"role": "user", "content": format!("question {number}.")}),
            json!({"role": "assistant", "content": "", "toolCalls": [{"id": id, "name": "t__say", "arguments": {}}]}),
            json!({"role": "tool", "toolCallId": id, "content": format!("result {number}.{}", "r".repeat(result_bytes)), "isError": false}),
            json!({"role": "assistant", "content": "a".repeat(answer_bytes)}),
        ]
    };
    serde_json::from_value((0..20).flat_map(exchange).collect()).unwrap()
}

/// Refuses a request of more than `limit` bytes, and one whose calls and results do not pair up.
async fn limited(limit: usize, first: (u16, String)) -> Provider {
    Provider::start(move |body, _| {
        let messages = body["messages"].as_array().unwrap();
        for (before, message) in messages.iter().zip(&messages[1..]) {
            assert_eq!(before["tool_calls"][0]["id"], message["tool_call_id"]);
        }
        assert_eq!(messages[1]["role"], "user");
        match messages.last().unwrap()["role"] == "user" {
            _ if body.to_string().len() > limit => (
                400,
                json!({"error": {"message": "This model's maximum context length is 9 tokens."}})
                    .to_string(),
            ),
            true => first.clone(),
            false => says("done"),
        }
    })
    .await
}

/// The run's end, the last request, and what the run said that it left out.
async fn outcome(
    provider: &Provider,
    config: &str,
    history: Vec<Message>,
) -> (Stop, String, String) {
    let notes = Arc::new(Mutex::new(String::new()));
    let heard = notes.clone();
    let options = Run::default().with_observer(move |event| {
        if let Event::LeftOut { left_out, .. } = event {
            *heard.lock().unwrap() += &left_out.to_string();
        }
    });
    let answer = run_with(&(provider.config("openai") + config), history, options).await;
    let last = provider.bodies().last().map(Value::to_string).unwrap_or_default();
    (answer.stop, last, notes.lock().unwrap().clone())
}

#[tokio::test]
async fn the_oldest_results_go_first() {
    let provider = limited(60_000, says("done")).await;
    let (stop, sent, notes) = outcome(&provider, "", history(5000, 10)).await;
    assert_eq!(stop, Stop::Done);
    assert_says(&sent, &["question 0.", "This result is left out", "result 19."]);
    assert!(
        !sent.contains("result 0.") && notes.contains("tool results") && !notes.contains("earlier")
    );
}

#[tokio::test]
async fn the_oldest_turns_go_next_and_context_saves_the_refusals() {
    for config in ["", "context = 12000"] {
        let provider = limited(40_000, says("done")).await;
        let (stop, sent, notes) = outcome(&provider, config, history(5000, 5000)).await;
        assert_eq!(stop, Stop::Done);
        assert_says(
            &sent,
            &["Earlier parts of this conversation are left out", "question 19.", "Go."],
        );
        assert!(!sent.contains("question 0.") && notes.contains("earlier messages"));
        assert_eq!(provider.bodies().len() == 1, !config.is_empty());
    }
}

#[tokio::test]
async fn the_last_result_is_cut_if_nothing_else_helps() {
    let arguments = json!({"text": "é".repeat(10_000)}).to_string();
    let call = json!({"tool_calls": [{"index": 0, "id": "x", "function": {"name": "t__say", "arguments": arguments}}]});
    let provider = limited(30_000, (200, deltas(json!([call])) + &finish("tool_calls"))).await;
    let (stop, sent, _) = outcome(&provider, "", Vec::new()).await;
    assert_eq!(stop, Stop::Done);
    assert_says(sent, &["Go.", "The rest is left out"]);
}

#[tokio::test]
async fn a_request_that_can_never_fit_says_so() {
    for config in ["", "context = 20"] {
        let (stop, ..) =
            outcome(&limited(10, says("done")).await, config, history(5000, 5000)).await;
        assert_says(stop, &["the model's context is full", "a larger context"]);
    }
}

//! The path of a call: arguments, admission, slots, cancellation and results.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use toolcrib::{
    CallContext, CallError, ErrorKind, Host, Output,
    tool::{Admission, CancellationToken, Entry, Failure},
};

use crate::support::{assert_says, builder, guest, host, scripted, start_mischief};

#[tokio::test]
async fn results_and_errors_come_back_typed() {
    let host = host(&["echo"], "").await;
    let receipt = host.call("echo.shop.order", json!({"items": [{"id": u64::MAX}]})).await.unwrap();
    assert_eq!(
        receipt.parse::<Value>().unwrap(),
        json!({"items": [{"id": u64::MAX}], "note": null})
    );
    assert_eq!(receipt.text(), receipt.structured.as_ref().unwrap().get());
    assert_eq!(
        host.call("echo__say", json!({"text": "a\"\n", "times": "2"})).await.unwrap().text(),
        "a\"\na\"\n"
    );

    for (tool, arguments, kind, message) in [
        (
            "echo.parse",
            json!({"text": "x"}),
            ErrorKind::ToolFailed,
            "`echo.parse` failed: invalid digit found in string",
        ),
        (
            "echo.parse",
            json!({"text": ""}),
            ErrorKind::InvalidArguments,
            "`echo.parse` got invalid arguments: `text` is empty",
        ),
        (
            "echo.sya",
            json!({}),
            ErrorKind::UnknownTool,
            "`echo.sya` is not a tool. Did you mean `echo.say`?",
        ),
    ] {
        let error = host.call(tool, arguments).await.unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (kind, message));
    }
}

#[tokio::test]
async fn bad_arguments_start_no_guest() {
    let host = host(&["echo"], "[limits]\noutput = '1KiB'").await;
    for (arguments, phrase) in [
        (
            json!({"items": [{"id": 1}, {"id": -1}]}),
            "`items[1].id`: -1 is less than the minimum of 0",
        ),
        (json!({}), "`items` is missing"),
        (json!({"items": [], "note": "x".repeat(1024)}), "larger than its limit of 1.0 KiB"),
    ] {
        let outcome = host.call_with("echo.shop.order", arguments, &CallContext::default()).await;
        let error = outcome.result.unwrap_err();
        assert_eq!((error.kind(), outcome.report.fuel), (ErrorKind::InvalidArguments, 0));
        assert_says(error, &[phrase]);
    }
}

async fn call_scripted(script: &str, arguments: Value) -> Result<Output, CallError> {
    builder("")
        .component("x", scripted(script))
        .load()
        .await
        .unwrap()
        .call("x.run", arguments)
        .await
}

#[tokio::test]
async fn a_result_that_breaks_the_interface_is_a_failure() {
    let long_error = format!("error={}", "e".repeat(50_000));
    for (script, phrase) in [
        ("structured={oops", "its structured output is not JSON"),
        (r#"output={"type": "object"}"#, "returned no structured output"),
        ("blocks=10001", "more than 10000 blocks"),
        (&long_error, "(cut from 50000 bytes)"),
    ] {
        let error = call_scripted(script, json!({})).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ToolFailed);
        assert_says(error, &[phrase]);
    }
    let output = call_scripted("structured= [1,<LF>2]", json!({})).await.unwrap();
    assert_eq!(output.structured.unwrap().get(), "[1, 2]");
}

/// Checked naively, each of these takes more than 2^40 steps.
#[tokio::test]
async fn a_schema_cannot_make_checking_take_for_ever() {
    for keyword in ["anyOf", "allOf", "oneOf"] {
        let link = |to: usize| json!({"$ref": format!("#/$defs/{to}")});
        let mut chain: serde_json::Map<_, _> =
            (0..5).map(|at| (at.to_string(), json!({keyword: vec![link(at + 1); 400]}))).collect();
        chain.insert("5".to_owned(), json!({"type": "integer"}));
        let wide = json!({"type": "object", "properties": {"a": link(0)}, "$defs": chain});
        let branch = json!({"properties": {"a": {"$ref": "#"}}});
        let recursive = json!({"type": "object", keyword: [branch, branch]});
        for (schema, depth) in [(wide, 1), (recursive, 60)] {
            let error = call_scripted(&format!("input={schema}"), nested(depth)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArguments);
        }
    }
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!("text"), |inner, _| json!({"a": inner}))
}

/// The schema is as deep as is allowed, and the arguments as deep as JSON text may be.
#[tokio::test]
async fn a_schema_cannot_overflow_the_hosts_stack() {
    let link = |to: usize| json!({"$ref": format!("#/$defs/{to}")});
    let mut chain: serde_json::Map<_, _> =
        (0..120).map(|at| (at.to_string(), link(at + 1))).collect();
    chain.insert("120".to_owned(), json!({"type": "object", "additionalProperties": link(0)}));
    let script =
        format!("input={}", json!({"type": "object", "$ref": "#/$defs/0", "$defs": chain}));
    assert_says(call_scripted(&script, nested(127)).await.unwrap_err(), &["costs too much"]);
    call_scripted(&script, json!({})).await.unwrap();
}

#[tokio::test]
async fn cancelling_stops_a_guest_wherever_it_is() {
    let host = host(&["mischief"], "[limits]\nfuel = 9e15\ntimeout = '1h'").await;
    for how in ["spin", "sleep", "costly-host-calls"] {
        let token = CancellationToken::new();
        let call = start_mischief(
            &host,
            "mischief",
            how,
            CallContext::default().with_cancellation(token.clone()),
        )
        .await;
        token.cancel();
        assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

#[tokio::test]
async fn a_callers_deadline_comes_before_the_timeout() {
    let host = host(&["mischief"], "[limits]\ntimeout = '1h'").await;
    let context = CallContext::default().with_deadline(Instant::now() + Duration::from_millis(100));
    let outcome = host.call_with("mischief.misbehave", json!({"how": "sleep"}), &context).await;
    assert_eq!(outcome.result.unwrap_err().failure, Failure::DeadlinePassed);
}

/// Makes a call of its own before it decides, as a sub-agent would.
struct Gate(Host);

#[async_trait::async_trait]
impl Admission for Gate {
    async fn admit(&self, tool: &Entry, arguments: &Value) -> Result<(), Failure> {
        self.0.call("echo.calls", json!({})).await.unwrap();
        if arguments["text"] == "yes" {
            Ok(())
        } else {
            Err(Failure::Denied(format!("no {}", tool.key())))
        }
    }
}

#[tokio::test]
async fn admission_decides_before_a_slot_is_taken() {
    let host = host(&["echo"], "[limits]\nconcurrency = 1\nqueue = 0").await;
    let context = CallContext::default().with_admission(Arc::new(Gate(host.clone())));
    assert!(host.call_with("echo.say", json!({"text": "yes"}), &context).await.result.is_ok());
    let denied = host.call_with("echo.say", json!({"text": "no"}), &context).await;
    assert_eq!(
        (&*denied.result.unwrap_err().to_string(), denied.report.fuel),
        ("`echo.say` was denied: no echo.say", 0)
    );
}

#[tokio::test]
async fn no_plugin_takes_every_slot_and_the_queue_is_bounded() {
    let builder = builder("[limits]\nconcurrency = 4\nqueue = 2\ntimeout = '1h'");
    let host = ["a", "b", "c"]
        .iter()
        .fold(builder, |builder, name| builder.component(*name, guest("mischief")))
        .load()
        .await
        .unwrap();
    let call = |plugin: &str| {
        let (host, tool) = (host.clone(), format!("{plugin}.misbehave"));
        tokio::spawn(async move {
            host.call(&tool, json!({"how": ""})).await.map_err(|error| error.kind()).map(drop)
        })
    };
    let hold = |plugin| start_mischief(&host, plugin, "sleep", CallContext::default());
    call("c").await.unwrap().unwrap();

    let holding_a = [hold("a").await, hold("a").await];
    let waiting_a = call("a");
    assert_eq!(
        call("a").await.unwrap(),
        Err(ErrorKind::Busy),
        "half of the slots, and half of the queue"
    );
    assert_eq!(call("b").await.unwrap(), Ok(()));

    let _holding_b = [hold("b").await, hold("b").await];
    let waiting_c = call("c");
    assert_eq!(
        call("b").await.unwrap(),
        Err(ErrorKind::Busy),
        "all of the slots, and all of the queue"
    );
    assert!(!waiting_a.is_finished() && !waiting_c.is_finished());

    holding_a[0].abort();
    assert_eq!((waiting_a.await.unwrap(), waiting_c.await.unwrap()), (Ok(()), Ok(())));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_callers_at_once_each_get_their_own_answer() {
    let host = host(&["echo"], "[limits]\nconcurrency = 4").await;
    let mut calls = tokio::task::JoinSet::new();
    for number in 0..300 {
        let (host, text) = (host.clone(), format!("{number} "));
        calls.spawn(async move {
            assert_eq!(
                host.call("echo.say", json!({"text": text, "times": 50_000})).await.unwrap().text(),
                text.repeat(50_000)
            );
        });
    }
    calls.join_all().await;
}

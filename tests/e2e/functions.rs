//! Functions of the embedding program.

use std::{future::pending, sync::Arc};

use serde_json::json;
use toolcrib::{
    CallContext, CallError, ErrorKind, Host,
    tool::{Caller, Effect},
};

use crate::support::{assert_says, builder, guest};

async fn host(table: &str) -> (Host, Arc<()>) {
    let held_while_running = Arc::new(());
    let held = Arc::downgrade(&held_while_running);
    let builder = builder(&format!("[plugin.x]\n{table}"))
        .component("x", guest("intruder"))
        .function("orders.lookup", async |caller: Caller, id: u32| match id {
            0 => Err("no such order"),
            _ => Ok(json!({"id": id, "for": caller.name()})),
        })
        .function("hang", move |_, (): ()| {
            let held = held.upgrade();
            async move {
                let _held = held;
                pending::<Result<(), String>>().await
            }
        });
    (builder.load().await.unwrap(), held_while_running)
}

async fn invoke(host: &Host, tool: &str, name: &str, json: &str) -> Result<String, CallError> {
    let arguments = json!({"what": "invoke", "a": name, "b": json});
    let outcome = host.call_with(tool, arguments, &CallContext::new(Caller::new("ada"))).await;
    Ok(outcome.result?.text().into_owned())
}

#[tokio::test]
async fn a_granted_function_runs_as_the_caller() {
    let (host, _) = host("allow.host = ['orders.lookup']").await;
    assert_eq!(
        invoke(&host, "x.attempt", "orders.lookup", "7").await.unwrap(),
        r#"{"for":"ada","id":7}"#
    );
    for (json, phrase) in [("0", "no such order"), ("\"x\"", "invalid arguments")] {
        let error = invoke(&host, "x.attempt", "orders.lookup", json).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ToolFailed);
        assert_says(error, &[phrase]);
    }
    assert_eq!(host.snapshot().index.get("x.attempt").unwrap().definition().effect, Effect::Write);
}

#[tokio::test]
async fn no_other_is_called_and_none_by_a_tool_that_only_reads() {
    let (host, _) = host("allow.host = ['orders.lookup', 'absent']\nlimits.timeout = '5s'").await;
    assert_says(&host.snapshot().warnings[0], &["has no function `absent`"]);
    for (tool, name, phrase) in [
        ("x.attempt", "hang", "allow.host = [\"hang\"]"),
        ("x.attempt", "absent", "a function that this program does not have"),
        ("x.peek", "orders.lookup", "the tool declares that it only reads"),
    ] {
        let error = invoke(&host, tool, name, "null").await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert_says(error, &[phrase]);
    }
}

#[tokio::test]
async fn the_calls_deadline_stops_the_function() {
    let (host, held) = host("allow.host = ['hang']\nlimits.timeout = '200ms'").await;
    assert_eq!(
        invoke(&host, "x.attempt", "hang", "null").await.unwrap_err().kind(),
        ErrorKind::Timeout
    );
    assert_eq!(Arc::strong_count(&held), 1);
}

//! Which calls share an instance.

use serde_json::json;
use toolcrib::{CallContext, Host, tool::Caller};

use crate::support::{assert_says, host};

async fn twice(host: &Host, tool: &str) -> [u32; 2] {
    let call = async || host.call(tool, json!({})).await.unwrap().parse().unwrap();
    [call().await, call().await]
}

#[tokio::test]
async fn an_instance_lasts_only_if_the_plugin_or_the_user_says_so() {
    let declared = host(&["echo", "counter"], "").await;
    assert_eq!(
        (twice(&declared, "echo.calls").await, twice(&declared, "counter.next").await),
        ([1, 1], [1, 2])
    );

    let overridden = host(
        &["echo", "counter"],
        "plugin.echo.isolation = 'caller'\nplugin.counter.isolation = 'call'",
    )
    .await;
    assert_eq!(
        (twice(&overridden, "echo.calls").await, twice(&overridden, "counter.next").await),
        ([1, 2], [1, 1])
    );
}

#[tokio::test]
async fn callers_never_share_an_instance() {
    let host = host(&["counter"], "").await;
    assert_eq!(twice(&host, "counter.next").await, [1, 2]);
    for (name, expected) in [("a", 1), ("local", 1), ("a", 2)] {
        let outcome =
            host.call_with("counter.next", json!({}), &CallContext::new(Caller::new(name))).await;
        assert_eq!(outcome.result.unwrap().parse::<u32>().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_fault_drops_the_state_and_says_so_but_an_error_keeps_it() {
    let host = host(&["counter"], "[limits]\ntimeout = '500ms'").await;
    assert!(!host.call("counter.next", json!({"then": "fail"})).await.unwrap_err().state_lost);
    assert_eq!(twice(&host, "counter.next").await, [2, 3]);
    for how in ["panic", "sleep"] {
        assert_says(
            host.call("counter.next", json!({"then": how})).await.unwrap_err(),
            &["state is lost"],
        );
        assert_eq!(twice(&host, "counter.next").await, [1, 2]);
    }
}

#[tokio::test]
async fn each_call_of_a_lasting_instance_gets_its_own_fuel() {
    let host = host(&["counter"], "[limits]\nfuel = 50_000").await;
    let mut burned = 0;
    for _ in 0..200 {
        let outcome = host.call_with("counter.next", json!({}), &CallContext::default()).await;
        outcome.result.unwrap();
        burned += outcome.report.fuel;
    }
    assert!(burned > 50_000);
}

//! What a program adds to a host: its own tools and secrets, and its own app around the routes.

#[path = "../../host/examples/app.rs"]
#[expect(dead_code, reason = "its `main` is for `cargo run`")]
mod example;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::Router;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Notify};
use toolcrib::{
    CallContext, Config, ErrorKind, Host,
    agent::{Agent, ApproveAll, Approver, Question, Run, Stop},
    serve::{Server, http::Routes},
    tool::{Caller, Effect, Failure, Output, Tool},
};

use crate::support::{
    Project, assert_says, builder, guest,
    model::{Model, call},
    project_builder,
    served::{User, messages, status},
    web::{Web, echo},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Forward {
    tool: String,
    arguments: Value,
}

/// The tool `pause`, which signals `paused` and then waits for `resumed`.
pub fn pausing_tool(paused: Arc<Notify>, resumed: Arc<Notify>) -> Tool {
    let pause = move |_: Nothing| {
        paused.notify_one();
        let resumed = resumed.clone();
        async move {
            resumed.notified().await;
            Ok::<_, String>("resumed")
        }
    };
    Tool::from_fn("pause", "", pause).with_effect(Effect::Read)
}

/// A host with `counter`, and `app.forward`, which calls the tool that it is told to.
async fn forwarding_host(config: &str) -> Host {
    let forward = async |context: CallContext, Forward { tool, arguments }| {
        context.call(&tool, arguments).await.map(|output| output.text().into_owned())
    };
    let forward = Tool::from_fn_with_context("forward", "", forward).with_effect(Effect::Read);
    let builder = builder(config).component("counter", guest("counter")).tools("app", [forward]);
    builder.load().await.unwrap()
}

fn forward(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments})
}

async fn serve(app: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    address.to_string()
}

#[tokio::test]
async fn a_native_tool_is_like_any_other_and_its_table_applies() {
    let load = |config: &str| {
        let pause = pausing_tool(Arc::default(), Arc::default());
        builder(config).tools("app", [pause]).load()
    };
    let host = load("[plugin.app]\nusers = ['ada']\nlimits.timeout = '50ms'").await.unwrap();
    let sees = |name: &str| {
        host.view(Caller::new(name)).tools().map(|tool| tool.key().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!((sees("ada"), sees("bo")), (vec!["app.pause".to_owned()], Vec::new()));
    assert_says(
        host.call("app.pause", json!({})).await.unwrap_err(),
        &["time limit of 50ms", "[plugin.app]"],
    );
    assert_eq!(
        host.call("app.pause", json!([])).await.unwrap_err().kind(),
        ErrorKind::InvalidArguments
    );

    assert_says(load("plugin.app.allow.env = ['A']").await.unwrap_err(), &["outside the sandbox"]);
    assert_says(load("plugin.app.only = ['paws']").await.unwrap_err(), &["`only` names `paws`"]);
}

#[tokio::test]
async fn a_call_made_by_a_call_inherits_the_caller_and_its_parent_holds_no_slot() {
    let host =
        forwarding_host("limits = { concurrency = 1, queue = 0 }\nplugin.counter.users = ['ada']")
            .await;
    let next_as = async |name: &str| {
        let context = CallContext::new(Caller::new(name));
        host.call_with("app.forward", forward("counter.next", json!({})), &context).await.result
    };
    host.call("counter.next", json!({})).await.unwrap();
    assert_eq!(next_as("ada").await.unwrap().text(), "1");
    assert_says(next_as("bo").await.unwrap_err(), &["`counter.next` is not a tool"]);

    let endless = (0..40).fold(json!({}), |inner, _| forward("app.forward", inner));
    assert_says(host.call("app.forward", endless).await.unwrap_err(), &["nested only 32 deep"]);
}

#[tokio::test]
async fn a_call_made_by_an_agents_call_meets_the_gate_and_the_budget() {
    let model = Model::start();
    let config = format!(
        "{}plugin.counter.effects.next = 'write'\nrun.max_tool_calls = 3",
        model.config("openai")
    );
    let plugins = forwarding_host(&config).await.into();
    let ready = Agent::new("").plugins(["app"]).prepare(&plugins).await.unwrap();
    let step = call("app__forward", forward("counter.next", json!({})));

    assert_says(
        ready.run(json!([step]).to_string(), Run::default()).await.text,
        &["needs approval"],
    );
    let approved = || Run::default().with_approver(ApproveAll);
    assert_eq!(ready.run(json!([step]).to_string(), approved()).await.text, "1");
    let answer = ready.run(json!([step, step]).to_string(), approved()).await;
    assert_eq!(answer.stop, Stop::MaxToolCalls(3));
    assert_says(format!("{:?}", answer.messages.last()), &["all of the tool calls that it may"]);
}

/// Approves after an hour, on a clock that is paused for just that long.
struct Slow;

#[async_trait::async_trait]
impl Approver for Slow {
    async fn approves(&self, _: Question<'_>) -> bool {
        tokio::time::pause();
        tokio::time::sleep(Duration::from_hours(1)).await;
        tokio::time::resume();
        true
    }
}

#[tokio::test]
async fn a_native_tools_timeout_stands_still_while_its_own_call_waits_for_approval() {
    let model = Model::start();
    let config = format!(
        "{}plugin.counter.effects.next = 'write'\nrun.approval_timeout = '2h'",
        model.config("openai")
    );
    let plugins = forwarding_host(&config).await.into();
    let ready = Agent::new("").plugins(["app"]).prepare(&plugins).await.unwrap();
    let script = json!([call("app__forward", forward("counter.next", json!({})))]);
    assert_eq!(ready.run(script.to_string(), Run::default().with_approver(Slow)).await.text, "1");

    let config = format!("{}plugin.app.limits.timeout = '50ms'", model.config("openai"));
    let host = builder(&config).tools("app", [pausing_tool(Arc::default(), Arc::default())]).load();
    let ready = Agent::new("").plugins(["app"]).prepare(&host.await.unwrap().into()).await.unwrap();
    let answer =
        ready.run(json!([call("app__pause", json!({}))]).to_string(), Run::default()).await;
    assert_says(answer.text, &["time limit of 50ms"]);
}

#[tokio::test]
async fn a_native_tool_chooses_its_failure_and_its_panic_fails_only_the_call() {
    let act = async |_, Forward { tool, .. }| match tool.as_str() {
        "refuse" => Err::<Output, _>(Failure::InvalidArguments("not that".into())),
        _ => panic!("as asked"),
    };
    let host =
        builder("").tools("app", [Tool::from_output_fn("act", "", act)]).load().await.unwrap();
    for (what, kind) in [("panic", ErrorKind::Trap), ("refuse", ErrorKind::InvalidArguments)] {
        assert_eq!(host.call("app.act", forward(what, json!({}))).await.unwrap_err().kind(), kind);
    }

    let spaced = Tool::from_fn("a b", "", async |_: Nothing| Ok::<_, String>(()));
    let of_a_number = Tool::from_fn("number", "", async |_: u32| Ok::<_, String>(()));
    let error = builder("").tools("app", [spaced, of_a_number]).load().await.unwrap_err();
    assert_says(error, &[r#"the tool name "a b" is not"#, "`number` have to be a struct"]);
}

#[tokio::test]
async fn a_host_function_can_call_a_tool_as_a_user_whose_quota_is_used_up() {
    let shared = Arc::<OnceLock<Host>>::default();
    let host = shared.clone();
    let next = move |caller, (): ()| {
        let host = host.get().unwrap().clone();
        async move {
            let outcome =
                host.call_with("counter.next", json!({}), &CallContext::new(caller)).await;
            outcome.result.map(|output| output.text().into_owned())
        }
    };
    let builder = builder("http.max_calls_per_user = 1\nplugin.x.allow.host = ['next']");
    let builder = builder.component("x", guest("intruder")).component("counter", guest("counter"));
    let host = builder.function("next", next).load().await.unwrap();
    let routes = Routes::new(Server::from(shared.get_or_init(|| host).clone())).unwrap();
    let app = routes.into_router().layer(axum::Extension(Caller::new("ada")));
    let arguments = json!({"what": "invoke", "a": "next", "b": "null"});
    let answer = User::at(serve(app).await).call("x__attempt", arguments).await;
    assert_eq!(answer["result"]["content"][0]["text"], r#""1""#);
}

#[tokio::test]
async fn routes_refuse_a_config_that_is_not_trusted() {
    let project = Project::with(&["echo"]);
    project.config("http.database = 'threads.db'");
    let builder = project_builder(&project).config(Config::find(project.root()).unwrap());
    assert_says(Routes::new(Server::start(builder)).err().unwrap(), &["toolcrib trust"]);
}

#[tokio::test]
async fn secrets_from_code_reach_requests_guests_and_servers() {
    let web = Web::start(echo);
    let config = format!(
        "[plugin.x]\nallow.env = ['PLAIN']\nallow.net = ['{0}']\nsecrets.key = {{ env = 'KEY', host = '{0}' }}\n[mcp.s]\ncommand = {1}\nenv.GIVEN = '${{KEY}}'",
        web.address(),
        json!(crate::support::guests::test_server())
    );
    let lookup = |name: &str| ["KEY", "PLAIN"].contains(&name).then(|| format!("the-{name}"));
    let host =
        builder(&config).component("x", guest("intruder")).secrets(lookup).load().await.unwrap();
    let env = host.call("x.attempt", json!({"what": "env"})).await.unwrap();
    assert_eq!(env.text(), r#"[("PLAIN", "the-PLAIN")]"#);
    host.call("x.send_whole", json!({"url": web.url("/"), "header": ["a", "b"]})).await.unwrap();
    assert_eq!(web.requests()[0].header("authorization"), "Bearer the-KEY");
    let about: Value = host.call("s.about", json!({})).await.unwrap().parse().unwrap();
    assert_eq!(
        (&about["env"]["GIVEN"], about["env"]["PATH"].is_string()),
        (&json!("the-KEY"), true)
    );
}

#[tokio::test]
async fn the_example_app_serves_each_user_behind_its_own_sign_in() {
    let (project, model) = (Project::with(&[]), Model::start());
    let config = format!(
        "{}model.default.key_env = 'MODEL_KEY'\nplugins = []\nplugin.echo.users = ['ada']",
        model.config("openai")
    );
    let builder = builder(&config).home(project.home()).component("echo", guest("echo"));
    let base = format!("{}/tools", serve(example::app(builder).await.unwrap()).await);
    let [ada, bo, nobody] =
        ["ada-key", "bo-key", "guess"].map(|key| User::at(&base).with_token(key));

    let found = bo.call("orders__find", json!({"id": 7})).await;
    assert_eq!(found["result"]["content"][0]["text"], "order 7 of bo has shipped");
    assert_eq!(ada.call("echo__calls", json!({})).await["result"]["isError"], false);
    assert_eq!(bo.call("echo__calls", json!({})).await["error"]["code"], -32602);
    assert_eq!(status(nobody.mcp("tools/list", json!({}))).await, 401);
    assert_eq!(
        status(ada.mcp("tools/list", json!({})).header("origin", "https://other.test")).await,
        403
    );

    let script = json!([call("orders__find", json!({"id": 8}))]);
    let events =
        messages(ada.post("/chat", json!({"message": script.to_string()})).send().await.unwrap())
            .await;
    assert_eq!(events.last().unwrap()["response"]["output_text"], "order 8 of ada has shipped");
    assert_eq!(model.asked()[0].headers["authorization"], "Bearer from-the-vault");
    assert_eq!(bo.json("/threads").await["threads"], json!([]));
}

#[tokio::test]
async fn mounted_routes_let_nobody_in_without_a_caller() {
    let host = builder("http.trusted_proxies = ['127.0.0.1']").load().await.unwrap();
    let user = User::at(serve(Routes::new(Server::from(host)).unwrap().into_router()).await);
    assert_eq!(
        status(user.mcp("tools/list", json!({})).header("x-forwarded-user", "ada")).await,
        401
    );
    assert_eq!(user.get("/threads").await.status(), 401);
}

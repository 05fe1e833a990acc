//! The agents' routes, against the scripted model.
#![cfg(unix)]

use std::sync::{Arc, Mutex};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use toolcrib::{
    agent::{
        Message,
        threads::{Database, SqlStore, Store, StoreError, Thread},
    },
    serve::http::{Auth, Http},
};

use crate::{
    store::{database, nested, unique},
    support::{
        Project, assert_says, builder, costly, eventually,
        model::{APIS, Model, call, delegate},
        served::{Events, Served, User, messages, status},
    },
};

struct Scene {
    model: Model,
    project: Project,
    served: Served,
    ada: User,
}

impl Scene {
    /// The default agent has the sub-agent `worker`, whose tool `counter.next` is destructive.
    fn new(api: &str, config: &str) -> Self {
        let (model, project) = (Model::start(), Project::with(&["counter", "mischief"]));
        let store = match database(&project) {
            Database::Postgres(url) => format!("http.database = '{url}'\nhttp.sticky = true\n"),
            _ => String::new(),
        };
        project
            .write("agents/lead.md", "---\ndefault: true\nagents: [worker]\nplugins: [mischief]\nmaxSteps: 3\n---\n")
            .write("agents/worker.md", "---\nplugins: [counter]\n---\nYou work.")
            .config(&format!("{}{store}plugin.counter.effects.next = 'destructive'\nlimits.timeout = '1h'\n{config}", model.config(api)));
        project.run(&["trust"]).ok();
        let served = Served::start(&project, &[]);
        Self { ada: served.user(&project, &unique("ada")), model, project, served }
    }

    fn other_user(&self) -> User {
        self.served.user(&self.project, &unique("bo"))
    }

    async fn streams_are(&self, count: usize) {
        eventually(async || self.ada.json("/info").await["streams"] == count).await;
    }
}

fn chat(user: &User, script: &Value) -> RequestBuilder {
    user.post("/chat", json!({"message": script.to_string()}))
}

async fn last(request: RequestBuilder) -> Value {
    messages(request.send().await.unwrap()).await.pop().unwrap()
}

fn thread_path(created: &Value) -> String {
    format!("/threads/{}", created["threadId"].as_str().unwrap())
}

fn destroy() -> Value {
    json!([delegate("worker", json!([call("counter__next", json!({}))]))])
}

#[tokio::test]
async fn a_chat_streams_events_that_fit_the_document_and_goes_on_in_its_thread() {
    let Scene { model, ada, .. } = &Scene::new("openai", "");
    let script = json!([call("mischief__chatter", json!({"lines": 1}))]);
    let events = messages(chat(ada, &script).send().await.unwrap()).await;
    let types: Vec<_> =
        events.iter().map(|event| &event["type"].as_str().unwrap()["response.".len()..]).collect();
    let whole_item = "output_item.added output_item.done";
    let text = "output_item.added content_part.added output_text.delta output_text.delta output_text.done content_part.done output_item.done";
    assert_eq!(types.join(" "), format!("created {whole_item} {whole_item} {text} completed"));
    let mut document = ada.json("/openapi.json").await;
    document["$ref"] = "#/components/schemas/Event".into();
    let schema = jsonschema::validator_for(&document).unwrap();
    for (number, event) in events.iter().enumerate() {
        assert!(schema.is_valid(event) && event["sequence_number"] == number, "{event}");
    }

    let more = json!({"message": "again", "threadId": events[0]["threadId"], "agent": "worker"});
    assert_eq!(last(ada.post("/chat", more)).await["response"]["output_text"], "again");
    let asked = model.asked().pop().unwrap();
    assert_eq!(
        (asked.said, &*asked.system),
        (vec![script.to_string(), "again".into()], "You work.")
    );
    let thread = ada.json(&thread_path(&events[0])).await;
    let roles: Vec<_> =
        thread["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user", "assistant"]);
    assert_eq!(thread["messages"][1]["toolCalls"][0]["arguments"], json!({"lines": 1}));

    assert_eq!(ada.json("/threads").await["threads"][0]["id"], events[0]["threadId"]);
    for expected in [204, 404] {
        assert_eq!(status(ada.request(Method::DELETE, &thread_path(&events[0]))).await, expected);
    }
}

#[tokio::test]
async fn a_sub_agents_destructive_tool_waits_for_its_owner_on_chat_and_is_denied_on_invocations() {
    for api in APIS {
        let scene = Scene::new(api, "");
        let (ada, bo) = (&scene.ada, scene.other_user());
        for (decision, expected) in [("approve", "1"), ("deny", "did not approve")] {
            let mut events = Events::of(chat(ada, &destroy())).await;
            let (created, asked) = (
                events.until("response.created").await,
                events.until("mcp_approval_request").await,
            );
            assert_eq!(
                [&asked["item"]["name"], &asked["item"]["agent"]],
                ["counter__next", "worker"]
            );
            let answer = |decision| json!({"streamId": created["streamId"], "approvalId": asked["item"]["id"], "decision": decision});
            let (path, more) = (
                thread_path(&created),
                json!({"message": "more", "threadId": created["threadId"]}),
            );
            for request in [
                bo.post("/approve", answer("approve")),
                bo.post("/cancel", json!({"streamId": created["streamId"]})),
                bo.post("/chat", &more),
                bo.request(Method::GET, &path),
                bo.request(Method::DELETE, &path),
            ] {
                assert_eq!(status(request).await, 404);
            }
            assert_eq!(bo.json("/threads").await["threads"], json!([]));
            assert_eq!(
                [
                    status(ada.post("/chat", more)).await,
                    status(ada.request(Method::DELETE, &path)).await
                ],
                [409, 409]
            );

            for expected in [200, 404] {
                assert_eq!(status(ada.post("/approve", answer(decision))).await, expected);
            }
            assert_says(
                &events.until("response.completed").await["response"]["output_text"],
                &[expected],
            );
        }
        let reply = last(ada.post("/invocations", json!({"input": destroy().to_string()}))).await;
        assert_says(&reply["output_text"], &["nobody here to ask"]);
    }
}

#[tokio::test]
async fn a_run_that_is_refused_no_longer_counts_when_its_client_hears_of_it() {
    let Scene { ada, .. } = &Scene::new("openai", "http.max_streams_per_user = 1");
    for _ in 0..20 {
        for request in [
            ada.post("/chat", json!({"message": "more", "threadId": "thread_0"})),
            ada.request(Method::DELETE, "/threads/thread_0"),
            ada.post("/invocations", json!({"input": "hi", "agent": "nobody"})),
        ] {
            assert_eq!(status(request).await, 404);
        }
    }
}

#[tokio::test]
async fn an_agent_gives_nobody_a_plugin_that_is_hidden_from_them() {
    let scene = Scene::new("openai", "plugin.counter.users = ['carol']");
    let input = json!([call("counter__next", json!({}))]).to_string();
    let reply =
        last(scene.ada.post("/invocations", json!({"input": input, "agent": "worker"}))).await;
    assert_says(&reply["output_text"], &["is not a tool"]);
    assert!(scene.model.asked()[0].tools.is_empty());
    assert!(!scene.ada.json("/info").await.to_string().contains("counter"));
}

#[tokio::test]
async fn of_200_requests_at_once_exactly_the_limit_get_in() {
    let scene = Scene::new("openai", "");
    let hang = json!(["hang"]);
    let start = |number: usize| match number % 2 {
        0 => chat(&scene.ada, &hang).send(),
        _ => scene.ada.post("/invocations", json!({"input": hang.to_string()})).send(),
    };
    let mut requests: tokio::task::JoinSet<_> = (0..200).map(start).collect();
    let (mut refused, mut open) = (0, Vec::new());
    while refused < 195 {
        match requests.join_next().await.unwrap().unwrap().unwrap() {
            response if response.status() == 429 => {
                refused += usize::from(response.headers().contains_key("retry-after"))
            }
            response => open.push(response),
        }
    }
    let mut admitted = 0;
    eventually(async || {
        admitted += scene.model.asked().len();
        admitted >= 5
    })
    .await;
    assert_eq!((admitted, open.len() + requests.len()), (5, 5));
    assert_eq!(
        last(chat(&scene.other_user(), &json!(["free"]))).await["type"],
        "response.completed"
    );
    drop((open, requests));
    scene.streams_are(0).await;
}

#[tokio::test]
async fn every_kind_of_ending_frees_the_stream() {
    let scene = Scene::new(
        "anthropic",
        "http.max_streams_per_user = 1\nrun = { max_tool_calls = 4, approval_timeout = '50ms' }",
    );
    let (ada, chatter) = (&scene.ada, json!(["mischief__chatter", {"lines": 1}]));
    for (script, expected) in [
        (json!(["done"]), "completed"),
        (destroy(), "completed"),
        (json!(["down"]), "model_error"),
        (json!(["break off"]), "model_error"),
        (json!(["too long"]), "max_output_tokens"),
        (json!([[chatter], [chatter], [chatter]]), "max_steps"),
        (json!([[chatter, chatter, chatter, chatter, chatter]]), "max_tool_calls"),
    ] {
        for response in [
            last(chat(ada, &script)).await["response"].take(),
            last(ada.post("/invocations", json!({"input": script.to_string()}))).await,
        ] {
            assert_says(
                json!([response["status"], response["error"], response["incomplete_details"]]),
                &[expected],
            );
        }
    }
    for (body, expected) in [
        (json!({"message": "a", "agent": "nobody"}), 404),
        (json!({"message": "a", "threadId": "\0"}), 404),
        (json!({"message": " "}), 400),
        (json!({"message": "😀".repeat(64_001)}), 400),
        (json!({"message": "x".repeat(1 << 20)}), 413),
        (json!(["a", null, null]), 400),
    ] {
        assert_eq!(status(ada.post("/chat", body)).await, expected);
    }
    assert_eq!(
        last(ada.post("/chat", json!({"message": "😀".repeat(64_000)}))).await["type"],
        "response.completed"
    );

    let spin = json!([call("mischief__misbehave", json!({"how": "sleep"}))]);
    let mut events = Events::of(chat(ada, &spin)).await;
    let created = events.until("response.created").await;
    ada.sees("toolcrib_running_calls 1").await;
    assert_eq!(status(ada.post("/cancel", json!({"streamId": created["streamId"]}))).await, 200);
    assert_eq!(events.until("response.incomplete").await["response"]["status"], "cancelled");
    // A thread that was cut off in a call is fit to go on.
    let more = json!({"message": "more", "threadId": created["threadId"]});
    assert_eq!(last(ada.post("/chat", more)).await["type"], "response.completed");

    for request in [chat(ada, &spin), ada.post("/invocations", json!({"input": spin.to_string()}))]
    {
        let client = tokio::spawn(last(request));
        ada.sees("toolcrib_running_calls 1").await;
        client.abort();
        ada.sees("toolcrib_running_calls 0").await;
        scene.streams_are(0).await;
    }
}

#[tokio::test]
async fn what_was_acknowledged_is_whole_after_a_kill() {
    let mut scene = Scene::new("openai", "");
    let done = messages(chat(&scene.ada, &json!(["kept"])).send().await.unwrap()).await;
    let mut events = Events::of(chat(
        &scene.ada,
        &json!([call("mischief__chatter", json!({"lines": 1})), "hang"]),
    ))
    .await;
    let cut_off = events.until("response.created").await;
    events.until("response.output_text.delta").await;
    scene.served.process.kill().unwrap();

    let served = Served::start(&scene.project, &[]);
    let mut ada = served.stranger();
    ada.token = scene.ada.token;
    assert_eq!(ada.json(&thread_path(&done[0])).await["messages"][1]["content"], "kept");
    assert_eq!(ada.json(&thread_path(&cut_off)).await["messages"][2]["content"], "done");
    let more = json!({"message": "more", "threadId": cut_off["threadId"]});
    assert_eq!(last(ada.post("/chat", more)).await["type"], "response.completed");
}

#[tokio::test]
async fn a_thread_in_which_a_model_sent_very_deep_arguments_is_read_and_goes_on() {
    for api in APIS {
        let Scene { ada, .. } = &Scene::new(api, "");
        let arguments = nested(126).to_string();
        let script = json!([call("mischief__chatter", json!(arguments))]);
        let created = messages(chat(ada, &script).send().await.unwrap()).await.remove(0);
        let thread = ada.json(&thread_path(&created)).await;
        assert_eq!(thread["messages"][1]["toolCalls"][0]["arguments"], arguments);
        let more = json!({"message": "more", "threadId": created["threadId"]});
        assert_eq!(last(ada.post("/chat", more)).await["type"], "response.completed");
    }
}

#[tokio::test]
async fn two_servers_never_run_one_thread_and_a_killed_one_lets_go() {
    let mut scene = Scene::new("openai", "");
    let second = Served::start(&scene.project, &[]);
    let mut there = second.stranger();
    there.token = scene.ada.token.clone();
    let created = messages(chat(&scene.ada, &json!(["a"])).send().await.unwrap()).await.remove(0);
    let say = |user: &User, message: &str| {
        user.post("/chat", json!({"message": message, "threadId": created["threadId"]}))
    };
    assert_eq!(last(say(&there, "b")).await["type"], "response.completed");

    let mut running = Events::of(say(&scene.ada, r#"["hang"]"#)).await;
    running.until("response.output_text.delta").await;
    for request in [say(&there, "c"), there.request(Method::DELETE, &thread_path(&created))] {
        assert_eq!(status(request).await, 409);
    }
    assert_eq!(status(say(&second.user(&scene.project, &unique("bo")), "d")).await, 404);

    scene.served.process.kill().unwrap();
    eventually(async || status(say(&there, "e")).await == 200).await;
}

/// A real store, of which one operation fails or hangs.
struct Faulty(SqlStore, Mutex<&'static str>);

impl Faulty {
    async fn unless_broken(&self, operation: &str) -> Result<&SqlStore, StoreError> {
        let broken = *self.1.lock().unwrap();
        match broken {
            "hang" => std::future::pending().await,
            _ if broken == operation => Err(StoreError("the password is s3cr3t".into())),
            _ => Ok(&self.0),
        }
    }
}

#[async_trait::async_trait]
impl Store for Faulty {
    async fn create(
        &self,
        owner: &str,
        thread: &Thread,
        messages: &[Message],
    ) -> Result<(), StoreError> {
        self.unless_broken("create").await?.create(owner, thread, messages).await
    }

    async fn append(
        &self,
        owner: &str,
        id: &str,
        messages: &[Message],
        now: i64,
    ) -> Result<bool, StoreError> {
        self.unless_broken("append").await?.append(owner, id, messages, now).await
    }

    async fn get(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(Thread, Vec<Message>)>, StoreError> {
        self.unless_broken("get").await?.get(owner, id).await
    }

    async fn list(&self, owner: &str, offset: u32, limit: u32) -> Result<Vec<Thread>, StoreError> {
        self.unless_broken("list").await?.list(owner, offset, limit).await
    }

    async fn delete(&self, owner: &str, id: &str) -> Result<bool, StoreError> {
        self.unless_broken("delete").await?.delete(owner, id).await
    }
}

#[tokio::test]
async fn a_failure_of_each_store_operation_is_a_500() {
    let (model, project) = (Model::start(), Project::with(&[]));
    let store = Arc::new(Faulty(SqlStore::new(database(&project)), Mutex::default()));
    let builder = builder(&format!("{}http.max_streams_per_user = 1", model.config("openai")));
    let http = Http::bind(builder, ([127, 0, 0, 1], 0).into(), Auth::Off)
        .unwrap()
        .with_store(store.clone());
    let user = User::at(http.address().unwrap());
    tokio::spawn(http.run());

    let created = messages(chat(&user, &json!(["a"])).send().await.unwrap()).await.remove(0);
    let (path, more) =
        (thread_path(&created), json!({"message": "b", "threadId": created["threadId"]}));
    for (broken, request) in [
        ("create", chat(&user, &json!(["a"]))),
        ("get", user.post("/chat", &more)),
        ("append", user.post("/chat", &more)),
        ("get", user.request(Method::GET, &path)),
        ("list", user.request(Method::GET, "/threads")),
        ("delete", user.request(Method::DELETE, &path)),
        ("hang", user.post("/chat", &more)),
    ] {
        *store.1.lock().unwrap() = broken;
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 500, "{broken}");
        assert!(!response.text().await.unwrap().contains("s3cr3t"));
    }
    // Once a stream has begun, its last event is all that can say so.
    *store.1.lock().unwrap() = "append";
    assert_eq!(last(chat(&user, &json!(["a"]))).await["response"]["error"]["code"], "server_error");
    assert_eq!(user.json("/info").await["streams"], 0);
}

#[tokio::test]
async fn a_database_that_is_not_there_is_a_500_and_a_bad_one_stops_the_start() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let project = Project::with(&["echo"]);
    for (config, phrase) in [
        ("http.database = '${NO_SUCH_URL}'", "needs the variable NO_SUCH_URL"),
        ("http.database = 'mysql://a'", "neither a postgres:// URL"),
    ] {
        project.config(config).run(&["serve", "--http", "0"]).ends(2, &["toolcrib trust"]);
        project.run(&["trust"]).ok();
        project.run(&["serve", "--http", "0"]).ends(2, &[phrase]);
    }
    project
        .config(&format!("http.database = 'postgres://u:s3cr3t@127.0.0.1:{port}/a'"))
        .run(&["trust"])
        .ok();
    let served = Served::start(&project, &["--no-auth"]);
    assert_eq!(served.stranger().get("/threads").await.status(), 500);
    served.logs("the store of threads failed").await;
    assert!(!format!("{:?}", served.log).contains("s3cr3t"));
}

#[tokio::test]
async fn a_very_long_thread_is_read_whole_but_not_continued() {
    let (scene, name) = (Scene::new("openai", ""), unique("cy"));
    let user = scene.served.user(&scene.project, &name);
    let store = SqlStore::new(match database(&scene.project) {
        Database::Sqlite(_) => {
            Database::Sqlite(scene.project.home().join(".local/share/toolcrib/threads.db"))
        }
        shared => shared,
    });
    let id = costly::long_thread(&store, &name, 400).await;
    let page = store.page(&name, &id, 7).await.unwrap().unwrap();
    assert_eq!((page.messages.len(), page.is_last), (21, false));

    let thread = user.json(&format!("/threads/{id}")).await;
    let numbers = thread["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|said| said["content"].as_str().unwrap().trim().parse::<u32>().unwrap());
    assert!(numbers.eq(0..400) && thread["title"] == "long");
    let refused =
        user.post("/chat", json!({"message": "[]", "threadId": id})).send().await.unwrap();
    assert_eq!(refused.status(), 409);
    assert_says(refused.text().await.unwrap(), &["more than 16 MiB. Begin another"]);
}

#[tokio::test]
async fn an_invocation_takes_a_list_of_messages() {
    let scene = Scene::new("openai", "");
    let invoke = async |input: Value| {
        scene
            .ada
            .post("/invocations", json!({"input": input}))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap()
    };
    let input = json!([
        {"role": "user", "content": "one"},
        {"type": "function_call", "call_id": "x", "name": "y", "arguments": "{}"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "two"}]},
        {"role": "user", "content": [{"type": "input_text", "text": "three"}]},
    ]);
    assert_says(invoke(input).await, &[r#""output_text":"three""#]);
    let asked = scene.model.asked().remove(0);
    assert!(asked.said == ["one", "three"] && asked.body.to_string().contains("two"));

    let image = json!([{"role": "user", "content": [{"type": "input_image", "image_url": "x"}]}]);
    assert_says(invoke(image).await, &["`input[0]` needs a `content` that is text"]);
    assert_says(
        invoke(json!([{"role": "assistant", "content": "a"}])).await,
        &["has to end with a message from the user"],
    );
}

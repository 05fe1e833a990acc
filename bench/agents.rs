//! Agents on a scripted model that answers at once: the cost of a run, and many streams.

use futures_util::future::join_all;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use toolcrib::agent::{Agent, Plugins, Run};

use crate::{
    support::{
        Project, builder, guest,
        model::{Model, call},
        served::{Events, Served, User, status},
    },
    timing::{footprint, heading, race, runtime},
};

const STREAMS: usize = 500;
const ROUNDS_A_STAGE: usize = 10;
const STAGES: usize = 5;

fn serve(model: &Model, config: &str) -> (Project, Served, User) {
    let project = Project::with(&["echo"]);
    project.write("agents/a.md", "---\ndefault: true\nplugins: [echo]\n---\n");
    project.config(&(model.config("openai") + config));
    project.run(&["trust"]).ok();
    let served = Served::start(&project, &[]);
    let user = served.user(&project, "bench");
    (project, served, user)
}

/// A script of this many steps, each of which has `echo.say` return `text`.
fn script(steps: usize, text: &str) -> String {
    Value::from(vec![call("echo__say", json!({"text": text})); steps]).to_string()
}

pub fn run() {
    let (runtime, model) = (runtime(), Model::start());
    let (_project, _served, user) = serve(&model, "");
    let plugins = Plugins::from(builder(&model.config("openai")).component("echo", guest("echo")));
    let agent = runtime.block_on(Agent::new("").plugins(["echo"]).prepare(&plugins)).unwrap();
    let direct = User::at(model.address());
    let send = |request: RequestBuilder, expected: &str| {
        let reply = runtime.block_on(async { request.send().await?.text().await });
        assert!(reply.unwrap().contains(expected));
        model.asked();
    };
    heading(&["run", "the model's part", "library", "`/invocations`", "`/chat`, with SQLite"]);
    for (steps, length) in [(1, 100), (9, 100), (9, 5000)] {
        let text = "x".repeat(length);
        let (script, answer) = (script(steps, &text), format!(r#""output_text":"{text}""#));
        let play = || {
            assert_eq!(runtime.block_on(agent.run(&script, Run::default())).text, text);
            model.asked()
        };
        let requests: Vec<_> = play().iter().map(|asked| asked.body.to_string()).collect();
        let replay = |body| send(direct.post("/v1/chat/completions", body), "[DONE]");
        let [alone, library, invoked, chatted] = race([
            &mut || requests.iter().for_each(replay),
            &mut || drop(play()),
            &mut || send(user.post("/invocations", json!({"input": script})), &answer),
            &mut || send(user.post("/chat", json!({"message": script})), &answer),
        ]);
        println!(
            "| {steps} × {length} B | {alone:.1?} | {library:.1?} | {invoked:.1?} | {chatted:.1?} |"
        );
    }
}

pub fn streams() {
    let model = Model::start();
    let config =
        format!("http.max_streams_per_user = {STREAMS}\nplugin.echo.effects.say = 'write'");
    let (_project, served, user) = serve(&model, &config);
    let open = async |number: usize| {
        let chat = user.post("/chat", json!({"message": script(1, &number.to_string())}));
        let mut events = Events::of(chat).await;
        let stream = events.until("response.created").await["streamId"].take();
        let question = events.until("mcp_approval_request").await["item"]["id"].take();
        (number, events, json!({"streamId": stream, "approvalId": question, "decision": "approve"}))
    };
    let finish = async |(number, mut events, approval): (usize, Events, Value)| {
        assert_eq!(status(user.post("/approve", approval)).await, 200);
        let end = events.until("response.completed").await;
        assert_eq!(end["response"]["output_text"], number.to_string());
    };
    heading(&["chats", "open at once", "resident MiB", "open files"]);
    runtime().block_on(async {
        for round in 1..=STAGES * ROUNDS_A_STAGE {
            let waiting = join_all((0..STREAMS).map(open)).await;
            if round.is_multiple_of(ROUNDS_A_STAGE) {
                let open = &user.json("/info").await["streams"];
                println!("| {} | {open} | {} |", round * STREAMS, footprint(served.process.id()));
            }
            join_all(waiting.into_iter().map(finish)).await;
            model.asked();
        }
    });
}

//! `toolcrib serve --http`: who gets in, how much they may ask, and how it is operated.
#![cfg(unix)]

use std::{fs, os::unix::fs::PermissionsExt};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::{
    Project, assert_says, eventually, scripted,
    served::{Served, User, messages, status},
};

fn ping(user: &User) -> RequestBuilder {
    user.mcp("ping", json!({}))
}

fn sleep(user: &User) -> RequestBuilder {
    user.mcp("tools/call", json!({"name": "mischief__misbehave", "arguments": {"how": "sleep"}}))
}

fn trusted(guests: &[&str], config: &str) -> Project {
    let project = Project::with(guests);
    project.config(config).run(&["trust"]).ok();
    project
}

async fn names(user: &User, list: &str) -> Vec<String> {
    let reply = user.ask(&format!("{list}/list"), json!({})).await;
    let items = reply["result"][list].as_array().unwrap().iter();
    items.map(|item| item["name"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn the_first_start_makes_a_private_token_and_nobody_gets_in_without_one() {
    let project = Project::with(&["echo"]);
    let served = Served::start(&project, &[]);
    assert!(served.address.starts_with("127.0.0.1:"));
    let data = project.home().join(".local/share/toolcrib");
    let token = fs::read_to_string(data.join("token")).unwrap();
    for file in ["token", "tokens.toml"] {
        assert_eq!(fs::metadata(data.join(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let hashes = fs::read_to_string(data.join("tokens.toml")).unwrap();
    served.logs("toolcrib/token").await;
    assert!(!format!("{hashes}{:?}", served.log).contains(&token[6..]));

    let mut user = served.stranger();
    let refused = ping(&user).send().await.unwrap();
    assert_eq!(refused.status(), 401);
    assert_says(refused.headers()["www-authenticate"].to_str().unwrap(), &["Bearer"]);
    assert_eq!(user.get("/metrics").await.status(), 401);
    for wrong in ["", &token[1..], hashes.split('"').nth(1).unwrap()] {
        assert_eq!(status(ping(&user).bearer_auth(wrong)).await, 401);
    }
    user.token = Some(token);
    assert_eq!(
        user.call("echo__say", json!({"text": "a"})).await["result"]["content"][0]["text"],
        "a"
    );
}

#[tokio::test]
async fn users_come_and_go_without_a_restart() {
    let project = trusted(&["echo"], "http.tokens = 'keys/tokens.toml'");
    let served = Served::start(&project, &[]);
    let (ada, bo) = (served.user(&project, "ada"), served.user(&project, "bo@example.test"));
    assert_eq!(status(ping(&ada)).await, 200);
    assert_eq!(project.run(&["token", "list"]).ok().stdout, "ada\nbo@example.test\nowner\n");
    project.run(&["token", "add", "ada"]).ends(2, &["has a token already"]);
    project.run(&["token", "add", "a\nb"]).ends(2, &["cannot be a user's name"]);
    project.run(&["token", "remove", "adda"]).ends(2, &["Did you mean `ada`?"]);
    project.run(&["token", "remove", "ada"]).ok();
    assert_eq!((status(ping(&ada)).await, status(ping(&bo)).await), (401, 200));

    project.write("keys/tokens.toml", "[users]\nbo = 'pasted-secret'");
    assert_eq!(status(ping(&bo)).await, 503);
    served.logs("is not a token's hash").await;

    project
        .config("http.tokens = 'keys/tokens.toml'\nplugin.echo.allow.write = ['keys/tokens.toml']");
    project.run(&["trust"]).ok();
    project.run(&["list"]).ends(2, &["the users' tokens"]);
}

#[test]
fn a_server_that_would_be_unsafe_does_not_start() {
    let project = Project::with(&[]);
    project.run(&["serve", "--http", "0.0.0.0:0", "--no-auth"]).ends(2, &["only on loopback"]);
    for key in ["tokens = 'mine.toml'", "trusted_proxies = ['0.0.0.0/0']", "hosts = ['a.test']"] {
        project.config(&format!("http.{key}"));
        project.run(&["serve", "--http", "0"]).ends(2, &["toolcrib trust"]);
        project.run(&["token", "add", "ada"]).ends(2, &["toolcrib trust"]);
    }
    assert!(!project.root().join("mine.toml").exists());
    project.config("http.trusted_proxies = ['proxy']");
    project.run(&["list"]).ends(2, &["`proxy` is not an address", "nothing but proxies"]);
    project.config("").write("plugins/x.wasm", "oops");
    project.run(&["serve", "--http", "0"]).ends(2, &["x.wasm: this is not a WebAssembly binary"]);
}

#[tokio::test]
async fn a_web_page_cannot_call_it() {
    let project = trusted(&[], "http.hosts = ['Tools.test']");
    let served = Served::start(&project, &["--no-auth"]);
    let own = format!("http://{}", served.address);
    for (header, value, expected) in [
        ("host", "evil.test", 403),
        ("host", "localhost.evil.test:80", 403),
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "tools.test", 200),
        ("origin", "http://evil.test", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", "https://tools.test", 200),
        ("origin", &own, 200),
    ] {
        assert_eq!(
            status(ping(&served.stranger()).header(header, value)).await,
            expected,
            "{value}"
        );
    }
}

#[tokio::test]
async fn a_proxy_names_the_user_only_if_it_is_trusted() {
    let project =
        trusted(&["echo"], "plugin.echo.users = ['ada']\nhttp.trusted_proxies = ['192.0.2.1']");
    let served = Served::start(&project, &[]);
    let bo = served.user(&project, "bo");
    let as_ada = |user: &User| {
        let call = json!({"name": "echo__say", "arguments": {"text": "heard"}});
        user.mcp("tools/call", call).header("x-forwarded-user", "ada")
    };
    assert_eq!(status(as_ada(&served.stranger())).await, 401);
    assert_says(as_ada(&bo).send().await.unwrap().text().await.unwrap(), &["is not a tool"]);

    project.config("plugin.echo.users = ['ada']\nhttp.trusted_proxies = ['127.0.0.0/8']");
    project.run(&["trust"]).ok();
    eventually(async || status(as_ada(&served.stranger())).await == 200).await;
    assert_says(as_ada(&bo).send().await.unwrap().text().await.unwrap(), &["heard"]);
    assert_eq!(status(as_ada(&bo).header("x-forwarded-user", "bo")).await, 400);
    assert_eq!(status(ping(&served.stranger())).await, 401);
}

#[tokio::test]
async fn a_plugin_is_hidden_whole_from_those_who_are_not_its_users() {
    let project = trusted(&["counter"], "plugin.secret.users = ['ada']");
    project
        .write("plugins/secret/x.wasm", scripted(""))
        .write("plugins/secret/skills/plan/SKILL.md", "The plan.")
        .write("plugins/secret/commands/go.md", "Go.")
        .write("plugins/secret/hooks/hooks.json", "{}");
    let served = Served::start(&project, &[]);
    let (ada, bo) = (served.user(&project, "ada"), served.user(&project, "bo"));
    assert_eq!(
        names(&ada, "tools").await,
        ["counter__next", "secret__run", "load_skill", "read_skill_file"]
    );

    for (method, params) in [
        ("tools/list", json!({})),
        ("tools/call", json!({"name": "secret__run"})),
        ("tools/call", json!({"name": "secret.ru"})),
        ("tools/call", json!({"name": "load_skill", "arguments": {"name": "plan"}})),
        ("prompts/list", json!({})),
        ("prompts/get", json!({"name": "go"})),
        ("resources/list", json!({})),
        ("resources/read", json!({"uri": "skill://secret/plan/SKILL.md"})),
        ("resources/read", json!({"uri": "toolcrib://warnings"})),
        ("skills/list", json!({})),
    ] {
        for (user, expected) in [(&ada, true), (&bo, false)] {
            let reply =
                user.mcp(method, params.clone()).send().await.unwrap().text().await.unwrap();
            let signs = ["\"ran\"", "secret.run", "secret__run\",", "The plan", "Go.", "hooks"];
            assert_eq!(
                signs.iter().any(|sign| reply.contains(sign)),
                expected,
                "{method}: {reply}"
            );
        }
    }
    for (user, expected) in [(&ada, true), (&bo, false)] {
        assert_eq!(user.get("/metrics").await.text().await.unwrap().contains("secret"), expected);
    }
    // Each user has an instance of their own, too.
    for (user, count) in [(&ada, "1"), (&ada, "2"), (&bo, "1")] {
        assert_eq!(
            user.call("counter__next", json!({})).await["result"]["content"][0]["text"],
            count
        );
    }
}

#[tokio::test]
async fn bad_messages_leave_it_serving() {
    let project = trusted(&["echo"], "limits.output = '1KiB'");
    let served = Served::start(&project, &["--no-auth"]);
    let user = served.stranger();
    let deep = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"echo__say","arguments":{{"a":{}{}}}}}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    for body in ["", "not JSON", r#"{"jsonrpc": "2.0", "id": 1, "meth"#, "[]", &deep] {
        assert!((400..500).contains(&status(user.post("/mcp", body)).await));
    }
    assert_eq!(status(user.post("/mcp", " ".repeat(16 << 20))).await, 413);
    let head = "POST /mcp HTTP/1.1\r\nhost: localhost\r\n";
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(1 << 16));
    for (rest, expected) in [
        ("content-length: 2000000\r\n\r\n".to_owned(), "413"),
        (format!("transfer-encoding: chunked\r\n\r\n{}", chunk.repeat(17)), "413"),
        (format!("cookie: {}", "x".repeat(1 << 16)), "431"),
        ("content-length: many\r\n\r\n".to_owned(), "400"),
    ] {
        let (mut stream, mut reply) = (TcpStream::connect(&served.address).await.unwrap(), [0; 12]);
        _ = stream.write_all(format!("{head}{rest}").as_bytes()).await;
        stream.read_exact(&mut reply).await.unwrap();
        assert_says(String::from_utf8_lossy(&reply), &[expected]);
    }
    let mut cut_off = TcpStream::connect(&served.address).await.unwrap();
    cut_off.write_all(format!("{head}content-length: 100\r\n\r\n{{").as_bytes()).await.unwrap();
    user.sees("toolcrib_http_requests 2").await;
    drop(cut_off);
    user.sees("toolcrib_http_requests 1").await;
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_up_nobody() {
    let project = trusted(&["echo"], "limits.concurrency = 1");
    let served = Served::start(&project, &["--no-auth"]);
    let (user, text) = (served.stranger(), "x".repeat(4_000_000));
    let unread = user.mcp("tools/call", json!({"name": "echo__say", "arguments": {"text": text}}));
    let unread = unread.send().await.unwrap();
    assert_eq!(user.call("echo__say", json!({"text": "a"})).await["result"]["isError"], false);
    assert!(messages(unread).await[0]["result"]["content"][0]["text"] == text);
}

#[tokio::test]
async fn a_call_is_cancelled_when_its_client_vanishes_or_asks() {
    let project = trusted(&["mischief"], "limits.timeout = '1h'");
    let served = Served::start(&project, &[]);
    let (ada, bo) = (served.user(&project, "ada"), served.user(&project, "bo"));
    let cancelled = |count| {
        format!(r#"toolcrib_errors_total{{tool="mischief__misbehave",kind="cancelled"}} {count}"#)
    };

    let vanishing = tokio::spawn(sleep(&ada).send());
    ada.sees("toolcrib_running_calls 1").await;
    vanishing.abort();
    ada.sees(&cancelled(1)).await;

    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let session = async || {
        ada.mcp("initialize", hello.clone()).send().await.unwrap().headers()["mcp-session-id"]
            .clone()
    };
    let (own, other) = (session().await, session().await);
    let call = tokio::spawn(sleep(&ada).header("mcp-session-id", &own).send());
    ada.sees("toolcrib_running_calls 1").await;
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}});
    for (user, session) in [(&bo, &own), (&ada, &other), (&ada, &own)] {
        assert_says(ada.get("/metrics").await.text().await.unwrap(), &[&cancelled(1)]);
        assert_eq!(status(user.post("/mcp", &cancel).header("mcp-session-id", session)).await, 202);
    }
    assert_says(&messages(call.await.unwrap().unwrap()).await[0], &["was cancelled"]);
}

#[tokio::test]
async fn one_users_flood_starves_no_other() {
    let config = "limits = { timeout = '1h', concurrency = 4 }\nhttp.max_requests_per_user = 20";
    let project = trusted(&["mischief"], config);
    let served = Served::start(&project, &[]);
    let (ada, bo) = (served.user(&project, "ada"), served.user(&project, "bo"));
    let flood: tokio::task::JoinSet<_> = (0..20).map(|_| sleep(&ada).send()).collect();
    bo.sees("toolcrib_http_requests 21").await;
    bo.sees("toolcrib_running_calls 1").await;

    let refused = ping(&ada).send().await.unwrap();
    assert_eq!((refused.status().as_u16(), &refused.headers()["retry-after"]), (429, &1.into()));
    assert_eq!(
        bo.call("mischief__misbehave", json!({"how": ""})).await["result"]["isError"],
        false
    );
    drop(flood);
    bo.sees("toolcrib_http_requests 1").await;
    assert_eq!(status(ping(&ada)).await, 200);
}

#[tokio::test]
async fn connections_are_bounded() {
    let project = trusted(&[], "http.max_connections = 2");
    let served = Served::start(&project, &["--no-auth"]);
    let connect = async || TcpStream::connect(&served.address).await.unwrap();
    let held = [connect().await, connect().await];
    assert_eq!(status(ping(&served.stranger())).await, 503);
    drop(held);
    eventually(async || status(ping(&served.stranger())).await == 200).await;
}

#[tokio::test]
async fn it_is_alive_and_shakes_hands_before_it_is_ready() {
    let project = trusted(&[], "limits.timeout = '1h'");
    let served = Served::start(project.write("plugins/x.wasm", scripted("describe=sleep")), &[]);
    let probe = async |path| {
        status(served.stranger().request(Method::GET, path).header("host", "pod.test")).await
    };
    assert_eq!((probe("/healthz").await, probe("/readyz").await), (200, 503));
    assert_eq!(status(ping(&served.user(&project, "ada"))).await, 200);
}

#[tokio::test]
async fn calls_and_reloads_are_counted_and_reloads_are_told() {
    let project = trusted(&["echo"], "");
    let served = Served::start(&project, &["--no-auth"]);
    let user = served.stranger();
    eventually(async || user.get("/readyz").await.status() == 200).await;
    for (tool, text) in [("echo__parse", "1"), ("echo__parse", "x"), ("made-up", "")] {
        user.call(tool, json!({"text": text})).await;
    }
    let page = user.get("/metrics").await.text().await.unwrap();
    assert_says(
        &page,
        &[
            r#"toolcrib_calls_total{tool="echo__parse"} 2"#,
            r#"toolcrib_errors_total{tool="echo__parse",kind="tool-failed"} 1"#,
            r#"toolcrib_errors_total{tool="",kind="unknown-tool"} 1"#,
            r#"toolcrib_call_seconds_count{tool="echo__parse"} 2"#,
            r#"toolcrib_fuel_total{tool="echo__parse"}"#,
            "toolcrib_queued_calls 0",
        ],
    );

    let stream = user.request(Method::GET, "/mcp").header("mcp-session-id", "any");
    let mut stream = stream.send().await.unwrap();
    project.config("oops");
    user.sees(r#"toolcrib_reloads_total{outcome="failed"} 1"#).await;
    project.config("plugin.echo.only = ['say']");
    let notice = stream.chunk().await.unwrap().unwrap();
    assert_says(String::from_utf8_lossy(&notice), &["notifications/tools/list_changed"]);
    assert_eq!(names(&user, "tools").await, ["echo__say"]);
}

#[tokio::test]
async fn a_signal_drains_the_calls_under_way() {
    let project = trusted(&["mischief"], "limits.timeout = '3s'");
    let mut served = Served::start(&project, &["--no-auth"]);
    let user = served.stranger();
    let call = tokio::spawn(sleep(&user).send());
    user.sees("toolcrib_running_calls 1").await;
    let listening = user.request(Method::GET, "/mcp").header("mcp-session-id", "any").send().await;
    served.terminate();

    assert_eq!(messages(listening.unwrap()).await, Vec::<Value>::new());
    assert_says(&messages(call.await.unwrap().unwrap()).await[0], &["its time limit"]);
    assert!(served.process.wait().unwrap().success());
}

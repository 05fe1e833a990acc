//! A guest reaches only the servers that it was given, and never holds a secret.

use std::fs;

use serde_json::{Value, json};
use toolcrib::{CallError, ErrorKind, Host, tool::Refusal};

use crate::support::{
    Project, Run, assert_says, host,
    web::{Reply, Request, Web, echo, proxy_variables},
};

const SECRET: &str = "s3cr3t-value";

async fn granted(table: &str) -> Host {
    host(&["intruder"], &format!("[plugin.intruder]\n{table}")).await
}

async fn send(host: &Host, tool: &str, arguments: Value) -> Result<String, CallError> {
    Ok(host.call(&format!("intruder.{tool}"), arguments).await?.text().into_owned())
}

async fn denied(host: &Host, tool: &str, arguments: Value) -> CallError {
    let error = send(host, tool, arguments).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied, "{error}");
    error
}

#[tokio::test]
async fn only_the_granted_host_and_port_is_dialled_and_its_connection_is_reused() {
    let (web, other) = (Web::start(echo), Web::start(echo));
    let host = granted(&format!("allow.net = ['{}']", web.address())).await;
    for size in [0, 5, 300_000] {
        let reply =
            send(&host, "request", json!({"url": web.url("/a?b"), "method": "PUT", "size": size}))
                .await
                .unwrap();
        assert_says(reply, &["200", "PUT /a?b", &format!("host: {}", web.address())]);
        assert_eq!(web.requests()[0].body.len(), size);
    }
    assert_eq!(web.connections(), 1);

    for url in [other.url("/"), web.url(&format!("/to/{}", other.url("/")))] {
        assert_says(
            denied(&host, "request", json!({"url": url})).await,
            &[&format!("allow.net = [\"{}\"]", other.address())],
        );
    }
    denied(&granted("").await, "request", json!({"url": other.url("/")})).await;
    assert_eq!(other.connections(), 0);
    assert_says(
        send(&host, "request", json!({"url": web.url("/to//moved")})).await.unwrap(),
        &["GET /moved"],
    );
}

#[tokio::test]
async fn a_private_address_is_dialled_only_if_it_is_named() {
    let web = Web::start(echo);
    let by_name = json!({"url": format!("http://localhost:{}/", web.port)});
    let public = granted("allow.net = ['*']").await;
    assert_says(
        denied(&public, "request", by_name.clone()).await,
        &["is not public", "allow.private = [\"localhost\"]"],
    );
    for address in ["127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"] {
        denied(&public, "request", json!({"url": format!("http://{address}:{}/", web.port)})).await;
    }
    assert_eq!(web.connections(), 0);

    for table in [
        "allow.net = ['*']\nallow.private = ['localhost']".to_owned(),
        format!("allow.net = ['localhost:{}']", web.port),
    ] {
        send(&granted(&table).await, "request", by_name.clone()).await.unwrap();
    }
}

#[tokio::test]
async fn a_connection_that_one_plugin_opened_does_not_serve_another() {
    let web = Web::start(echo);
    let config =
        format!("plugin.near.allow.net = ['localhost:{}']\nplugin.far.allow.net = ['*']", web.port);
    let intruder = crate::support::guest("intruder");
    let host = crate::support::builder(&config)
        .component("near", &intruder[..])
        .component("far", intruder)
        .load()
        .await
        .unwrap();
    let arguments = json!({"url": format!("http://localhost:{}/", web.port)});
    host.call("near.request", arguments.clone()).await.unwrap();
    assert_eq!(host.call("far.request", arguments).await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn no_grant_opens_a_socket_or_a_tunnel() {
    let web = Web::start(echo);
    let host = granted(&format!("allow.net = ['{}']", web.address())).await;
    for address in [web.address(), format!("localhost:{}", web.port)] {
        assert_eq!(
            *denied(&host, "attempt", json!({"what": "tcp", "a": address})).await.refusals,
            [Refusal::Socket]
        );
    }
    for method in ["CONNECT", "TRACE", "trace"] {
        assert_says(
            denied(&host, "request", json!({"url": web.url("/"), "method": method})).await,
            &["which no grant allows"],
        );
    }
    send(&host, "request", json!({"url": web.url("/"), "headers": {"host": "elsewhere"}}))
        .await
        .unwrap_err();
    assert_eq!(web.connections(), 0);
}

#[tokio::test]
async fn a_tool_that_declares_read_only_gets_and_queries() {
    let web = Web::start(echo);
    let host = granted(&format!(
        "allow.net = ['{}']\nallow.query = ['{}']",
        web.address(),
        web.url("/graphql")
    ))
    .await;
    for (method, path) in [
        ("POST", "/orders"),
        ("POST", "/graphql/x"),
        ("POST", "/graphql?x"),
        ("PUT", "/graphql"),
        ("DELETE", "/"),
        ("get", "/"),
    ] {
        assert_says(
            denied(&host, "query", json!({"url": web.url(path), "method": method})).await,
            &["it only reads"],
        );
    }
    denied(
        &host,
        "query",
        json!({"url": web.url("/"), "headers": {"X-HTTP-Method-Override": "DELETE"}}),
    )
    .await;
    let post =
        |query| json!({"url": web.url("/graphql"), "body": json!({"query": query}).to_string()});
    assert_eq!(*denied(&host, "post", post("mutation { a }")).await.refusals, [Refusal::Mutation]);
    assert_eq!(web.connections(), 0);
    send(&host, "post", post("query { a }")).await.unwrap();
    for (method, path) in [("GET", "/orders"), ("POST", "/graphql"), ("HEAD", "/bytes/0")] {
        send(&host, "query", json!({"url": web.url(path), "method": method})).await.unwrap();
    }
}

#[tokio::test]
async fn bodies_are_bounded_and_the_deadline_covers_the_wait() {
    let web = Web::start(echo);
    let net = format!("allow.net = ['{}']", web.address());
    let host = granted(&net).await;
    send(&host, "attempt", json!({"what": "hold-responses", "a": web.address(), "b": "3"}))
        .await
        .unwrap();
    for (tool, arguments) in [
        ("request", json!({"url": web.url("/bytes/34000000")})),
        ("request", json!({"url": web.url("/"), "method": "POST", "size": 34_000_000})),
        ("attempt", json!({"what": "hold-responses", "a": web.address(), "b": "4"})),
    ] {
        assert_eq!(*denied(&host, tool, arguments).await.refusals, [Refusal::Bodies(32 << 20)]);
    }
    let hasty = granted(&format!("{net}\nlimits.timeout = '200ms'")).await;
    assert_eq!(
        send(&hasty, "request", json!({"url": web.url("/hang")})).await.unwrap_err().kind(),
        ErrorKind::Timeout
    );
}

fn with_secret(net: &[String], bound_to: &str) -> Project {
    let project = Project::with(&["intruder"]);
    let secret =
        format!("{{ env = 'TOKEN', host = '{bound_to}', header = 'Authorization: Bearer {{}}' }}");
    project.config(&format!(
        "audit = 'audit.jsonl'\n[plugin.intruder]\nallow.net = {net:?}\nsecrets.token = {secret}"
    ));
    project.run(&["trust"]).ok();
    project
}

fn call(project: &Project, arguments: &[&str], env: &[(&str, &str)]) -> Run {
    let run = Run::of(
        project
            .command(&["call", "-v"])
            .args(arguments)
            .env("TOKEN", SECRET)
            .envs(env.iter().copied()),
        "",
    );
    assert!(!format!("{run:?}").contains(SECRET), "{run:?}");
    run
}

#[test]
fn a_secret_goes_to_its_one_server_and_never_to_the_guest() {
    let (web, other) = (Web::start(echo), Web::start(echo));
    let project = with_secret(&[web.address(), other.address()], &web.address());
    let get = |url: String| {
        call(
            &project,
            &[
                "intruder.request",
                &format!("url={url}"),
                r#"headers={"authorization": "mine", "accept-encoding": "gzip"}"#,
            ],
            &[],
        )
    };

    assert_eq!(
        get(web.url("/")).ok().stdout.matches("Bearer ************").count(),
        2,
        "in a header, and in the body"
    );
    let request = &web.requests()[0];
    assert_eq!(
        (request.header("authorization"), request.header("accept-encoding")),
        (&*format!("Bearer {SECRET}"), "identity")
    );
    get(web.url("/gzip")).ends(1, &["a compressed response"]);

    get(other.url("/")).ok();
    get(web.url(&format!("/to/{}", other.url("/")))).ok();
    assert_eq!(
        other.requests().iter().map(|request| request.header("authorization")).collect::<Vec<_>>(),
        ["mine", ""]
    );

    assert_eq!(call(&project, &["intruder.attempt", "what=env"], &[]).ok().stdout, "[]\n");
    assert!(!fs::read_to_string(project.root().join("audit.jsonl")).unwrap().contains(SECRET));
}

/// Answers in the form that the path names.
fn in_another_form(request: &Request) -> Reply {
    let chunks = format!("6\r\nopaque\r\n0\r\nx-echo: {SECRET}\r\n\r\n");
    let (status, headers) = match &request.path()[1..] {
        "gzip" => (200, "transfer-encoding: gzip"),
        "gzip-chunked" => (200, "transfer-encoding: gzip, chunked"),
        "two-headers" => (200, "transfer-encoding: gzip\r\ntransfer-encoding: chunked"),
        "chunked-twice" => (200, "transfer-encoding: chunked, chunked"),
        "brotli" => (200, "content-encoding: identity, br"),
        "utf-16" => (200, "content-type: text/plain; charset=UTF-16LE"),
        "range" => (206, "content-range: bytes 0-3/99"),
        "ranges" => (206, "content-type: multipart/byteranges; boundary=x"),
        "page" => (206, "content-range: items 0-9/99"),
        "name" => return Reply::new(200, format!("x-{SECRET}: 1\r\nx-kept: 1\r\n"), ""),
        _ => (200, "transfer-encoding: chunked"),
    };
    Reply::new(status, format!("{headers}\r\n"), chunks)
}

#[test]
fn a_response_in_which_a_secret_could_hide_is_refused() {
    let (web, other) = (Web::start(in_another_form), Web::start(in_another_form));
    let project = with_secret(&[web.address(), other.address()], &web.address());
    let get = |url: String| call(&project, &["intruder.request", &format!("url={url}")], &[]);
    for path in ["/gzip", "/gzip-chunked", "/two-headers", "/chunked-twice", "/brotli", "/utf-16"] {
        get(web.url(path)).ends(1, &["could hide a secret"]);
    }
    for url in [web.url("/range"), web.url("/ranges"), other.url("/range")] {
        get(url).ends(1, &["a range of bytes"]);
    }
    for path in ["/chunked", "/page"] {
        assert_says(get(web.url(path)).ok().stdout, &["opaque"]);
    }

    web.requests();
    let headers = r#"headers={"range": "Bytes=0-3", "te": "gzip", "accept-charset": "utf-16"}"#;
    call(&project, &["intruder.request", &format!("url={}", web.url("/")), headers], &[]).ok();
    let request = &web.requests()[0];
    assert_eq!(["range", "te", "accept-charset"].map(|name| request.header(name)), [""; 3]);
}

#[test]
fn a_secret_does_not_come_back_as_a_headers_name() {
    let web = Web::start(in_another_form);
    let project = with_secret(&[web.address()], &web.address());
    let arguments = ["intruder.header_names", &format!("url={}", web.url("/name"))];
    assert_says(call(&project, &arguments, &[]).ok().stdout, &["x-kept"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_key_in_plain_http_goes_straight_to_the_users_own_server() {
    let refuse = |_: &Request| Reply::new(400, "", "");
    let (web, proxy, project) = (Web::start(refuse), Web::start(refuse), Project::with(&[]));
    let at = web.outside_address();
    let model = "model.default.name = 'm'\nmodel.default.url";
    for (config, command) in [
        (format!("{model} = 'http://{at}'\nmodel.default.key_env = 'TOKEN'"), "run hi"),
        (format!("{model} = 'http://me:{SECRET}@{at}'"), "run hi"),
        (format!("mcp.s = {{ url = 'http://{at}', headers.X-Key = '${{TOKEN}}' }}"), "list"),
    ] {
        let mut toolcrib = project.config(&config).command(&["--config", "toolcrib.toml"]);
        toolcrib.args(command.split(' ')).env("TOKEN", SECRET).envs(proxy_variables(&proxy));
        let run = Run::of(&mut toolcrib, "");
        assert!(!run.stderr.contains(SECRET) && !web.requests().is_empty(), "{config}: {run:?}");
    }
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_plugins_server_gets_no_key_unencrypted_across_the_internet() {
    let project = Project::with(&[]);
    let server = json!({"s": {"url": "http://a.invalid/mcp", "headers": {"X-Key": "${TOKEN}"}}});
    project.write("plugins/p/.mcp.json", server.to_string());
    let table = "plugins = ['p']\n[plugin.p]\nallow.net = ['a.invalid']\nallow.env = ['TOKEN']\n";
    let validate = |config: &str| {
        let mut toolcrib =
            project.config(config).command(&["--config", "toolcrib.toml", "validate"]);
        Run::of(toolcrib.env("TOKEN", SECRET), "")
    };
    validate(table).ends(2, &["unencrypted", "https"]);
    validate(&format!("{table}allow.private = ['a.invalid']")).ok();
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (web, proxy) = (Web::start(echo), Web::start(echo));
    let project = with_secret(&[web.address()], &web.address());
    let env = [("http_proxy", &*proxy.url("")), ("no_proxy", ""), ("NO_PROXY", "")];
    call(&project, &["intruder.request", &format!("url={}", web.url("/"))], &env).ok();
    assert_eq!((web.connections(), proxy.connections()), (1, 0));
}

#[test]
#[cfg(target_os = "linux")]
fn https_trusts_the_systems_roots_and_no_others() {
    let ((web, certificate), (_, unrelated)) = (Web::start_secure(echo), Web::start_secure(echo));
    let server = format!("localhost:{}", web.port);
    let project = with_secret(std::slice::from_ref(&server), &server);
    let get = |roots| {
        project.write("roots.pem", roots);
        call(
            &project,
            &["intruder.request", &format!("url=https://{server}/")],
            &[("SSL_CERT_FILE", "roots.pem")],
        )
    };
    get(unrelated).ends(1, &["certificate"]);
    assert!(web.requests().is_empty());
    get(certificate).ok();
    assert_eq!(web.requests()[0].header("authorization"), format!("Bearer {SECRET}"));
}

#[test]
fn a_key_that_could_not_work_is_refused() {
    let project = Project::with(&["intruder"]);
    let secret = |rest: &str| format!("allow.net = ['*.a.test']\nsecrets.token = {{ {rest} }}");
    for (table, phrase) in [
        (secret("env = 'TOKEN', host = '*.a.test'"), "cannot have a wildcard"),
        (secret("env = 'TOKEN', host = 'b.test'"), "Add allow.net = [\"b.test\"]"),
        (secret("env = 'TOKEN', host = 'x.a.test', header = 'X-Key'"), "with {} in it"),
        (
            secret("env = 'TOKEN', host = 'x.a.test'") + "\nallow.env = ['TOKEN']",
            "would hand it to the plugin",
        ),
        ("\nallow.net = ['https://a.test/']".to_owned(), "with no scheme or path"),
        ("\nallow.private = ['*']".to_owned(), "and not \"*\""),
        ("\nallow.query = ['https://a.test/q']".to_owned(), "Add allow.net = [\"a.test\"]"),
    ] {
        project.config(&format!("[plugin.intruder]\n{table}"));
        call(&project, &["intruder.attempt", "--config", "toolcrib.toml"], &[])
            .ends(2, &["toolcrib.toml:3: ", phrase]);
    }
    project.config(&format!("[plugin.intruder]\n{}", secret("env = 'BROKEN', host = 'x.a.test'")));
    let broken = format!("{SECRET}\nmore");
    call(&project, &["intruder.attempt", "--config", "toolcrib.toml"], &[("BROKEN", &broken)])
        .ends(1, &["toolcrib.toml:3: ", "BROKEN holds a line break"]);
}

#[tokio::test]
async fn a_whole_request_is_held_to_the_same_terms() {
    let (web, other) = (Web::start(echo), Web::start(echo));
    let host = granted(&format!("allow.net = ['{}']", web.address())).await;
    let with = |name: &str, value: &str| json!({"url": web.url("/a"), "header": [name, value]});
    let reply = send(&host, "send_whole", with("X-Mine", "yes")).await.unwrap();
    assert_says(reply, &["200", "PUT /a", "x-mine: yes"]);
    assert_eq!(web.requests()[0].body, "body");

    let long = "x".repeat(40_000);
    for (name, value) in [("Host", "other"), ("a", "b\r\nc: d"), ("a", &long)] {
        let error = send(&host, "send_whole", with(name, value)).await.unwrap_err();
        assert_says(error, &["the header"]);
    }
    denied(&host, "send_whole", json!({"url": other.url("/"), "header": ["a", "b"]})).await;
    assert_eq!((web.connections(), other.connections()), (1, 0));
}

#[test]
fn a_verbose_call_shows_each_request() {
    let (web, other) = (Web::start(echo), Web::start(echo));
    let project = Project::with(&["intruder"]);
    project.run(&["allow", "intruder", "--yes", "--net", &web.address()]).ok();
    let (first, second) = (web.url(&format!("/to/{}", other.url("/"))), other.url("/"));
    project.run(&["call", "-v", "intruder.request", &format!("url={first}")]).ends(
        1,
        &[
            &format!("request: GET {first}: 30"),
            &format!("request: GET {second}: the host refused"),
        ],
    );
}

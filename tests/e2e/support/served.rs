//! `toolcrib serve --http`, on a port of its own.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};

use super::{Process, Project, eventually};

pub struct Served {
    pub process: Process,
    /// `127.0.0.1:PORT`
    pub address: String,
    pub log: Arc<Mutex<Vec<Value>>>,
}

/// Someone with a token, or with none.
#[derive(Clone)]
pub struct User {
    client: reqwest::Client,
    base: String,
    pub token: Option<String>,
}

impl Served {
    pub fn start(project: &Project, more: &[&str]) -> Self {
        Self::of(project.command(&["serve", "--http", "0", "--log-format", "json"]).args(more))
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = Process::start(command.stderr(Stdio::piped()));
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut entries = lines.map(|line| serde_json::from_str::<Value>(&line).expect(&line));
        let url = entries.find_map(|entry| Some(entry["url"].as_str()?.to_owned())).unwrap();
        let log = Arc::<Mutex<Vec<_>>>::default();
        let writer = log.clone();
        std::thread::spawn(move || entries.for_each(|entry| writer.lock().unwrap().push(entry)));
        Self { process, address: url.split('/').nth(2).unwrap().to_owned(), log }
    }

    pub fn stranger(&self) -> User {
        User::at(&self.address)
    }

    /// Adds a user while the server runs.
    pub fn user(&self, project: &Project, name: &str) -> User {
        let token = project.run(&["token", "add", name]).ok().stdout.trim().to_owned();
        self.stranger().with_token(&token)
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("kill").arg(self.process.id().to_string()).status().unwrap().success()
        );
    }

    pub async fn logs(&self, phrase: &str) {
        eventually(async || {
            self.log.lock().unwrap().iter().any(|entry| entry.to_string().contains(phrase))
        })
        .await;
    }
}

impl User {
    pub fn at(address: impl std::fmt::Display) -> Self {
        let client = reqwest::Client::builder()
            .no_proxy()
            .timeout(crate::DEADLINE)
            .tls_certs_only([])
            .build()
            .unwrap();
        Self { client, base: format!("http://{address}"), token: None }
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    /// The same user for another runtime, which cannot drive this one's connections.
    #[allow(dead_code, reason = "only the benchmarks use it")]
    pub fn with_own_connections(&self) -> Self {
        Self { token: self.token.clone(), ..Self::at(self.base.trim_start_matches("http://")) }
    }

    pub async fn json(&self, path: &str) -> Value {
        messages(self.get(path).await).await.remove(0)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.base));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().await.unwrap()
    }

    pub fn post(&self, path: &str, body: impl ToString) -> RequestBuilder {
        let request = self.request(Method::POST, path).body(body.to_string());
        request
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    }

    /// An MCP request of the 2025 revisions.
    pub fn mcp(&self, method: &str, params: Value) -> RequestBuilder {
        self.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    pub async fn ask(&self, method: &str, params: Value) -> Value {
        messages(self.mcp(method, params).send().await.unwrap()).await.pop().unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// Waits until `/metrics` has this line.
    pub async fn sees(&self, line: &str) {
        eventually(async || {
            self.get("/metrics").await.text().await.unwrap().lines().any(|found| found == line)
        })
        .await;
    }
}

/// A response of server-sent events, read as they come.
pub struct Events(Response, Vec<u8>);

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 200, "{}", response.text().await.unwrap());
        Self(response, Vec::new())
    }

    /// The next event of this type, or with an item of this type.
    pub async fn until(&mut self, kind: &str) -> Value {
        loop {
            let Some(end) = self.1.iter().position(|&byte| byte == b'\n') else {
                self.1.extend(
                    self.0.chunk().await.unwrap().unwrap_or_else(|| panic!("no {kind} came")),
                );
                continue;
            };
            let line: Vec<_> = self.1.drain(..=end).collect();
            let event: Value = line
                .strip_prefix(b"data: ")
                .map(|json| serde_json::from_slice(json).unwrap())
                .unwrap_or_default();
            if event["type"] == kind || event["item"]["type"] == kind {
                return event;
            }
        }
    }
}

/// The one JSON value of a response, or those of its events.
pub async fn messages(response: Response) -> Vec<Value> {
    let text = response.text().await.unwrap();
    if text.starts_with('{') {
        return vec![serde_json::from_str(&text).unwrap()];
    }
    let events = text.lines().filter_map(|line| line.strip_prefix("data: "));
    events.map(|json| serde_json::from_str(json).unwrap()).collect()
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

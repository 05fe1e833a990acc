//! A model's server that answers with whatever a test's function makes of each request.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub struct Provider {
    pub url: String,
    asked: Arc<Mutex<Vec<(Value, HeaderMap)>>>,
}

impl Provider {
    /// `answer` gets a request's body and the number of those before it, and gives a status and a body.
    pub async fn start(
        answer: impl Fn(&Value, usize) -> (u16, String) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            asked: Arc::default(),
        };
        let (asked, answer) = (provider.asked.clone(), Arc::new(answer));
        let route = move |headers: HeaderMap, Json(body): Json<Value>| {
            let mut asked = asked.lock().unwrap();
            let (status, text) = answer(&body, asked.len());
            asked.push((body, headers));
            std::future::ready((
                StatusCode::from_u16(status).unwrap(),
                [("retry-after", "0")],
                text,
            ))
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(route).layer(DefaultBodyLimit::disable()))
                .into_future(),
        );
        provider
    }

    pub fn config(&self, api: &str) -> String {
        format!("[model.default]\napi = '{api}'\nurl = '{}'\nname = 'm'\n", self.url)
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.asked.lock().unwrap().iter().map(|(body, _)| body.clone()).collect()
    }

    pub fn first_headers(&self) -> HeaderMap {
        self.asked.lock().unwrap()[0].1.clone()
    }
}

/// A stream with one event for each item of `list`.
pub fn events(list: Value) -> String {
    list.as_array().unwrap().iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A chat completion's stream with these deltas, without its end.
pub fn deltas(list: Value) -> String {
    events(
        list.as_array()
            .unwrap()
            .iter()
            .map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}))
            .collect(),
    )
}

pub fn finish(reason: &str) -> String {
    events(json!([{"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}]))
        + "data: [DONE]\n\n"
}

pub fn says(text: &str) -> (u16, String) {
    (200, deltas(json!([{"content": text}])) + &finish("stop"))
}

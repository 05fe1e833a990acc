//! The model client. This is the only file that uses genai's types.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::StreamExt;
use genai::{
    Client, ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::{
        self, ChatMessage, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent, ContentPart,
        MessageContent, StopReason, StreamEnd, ToolResponse,
    },
    resolver::{AuthData, Endpoint},
};
use http::{HeaderValue, header::RETRY_AFTER};
use serde_json::{Value, json};

use super::Usage;
use crate::{
    config::{Api, ModelConfig},
    project::Variables,
    store::{Message, ToolCall, is_too_deep},
    tool::{Entry, names::shorten},
    web::{Clients, root_cause},
};

const RETRIES: u32 = 4;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
/// If `Retry-After` is longer than this, the request is not retried.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
/// A local server may take minutes to load its model.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const MAX_TEXT: usize = 8 << 20;
/// All of a reply's events, with its reasoning and its calls.
const MAX_STREAM: usize = 64 << 20;
const MAX_QUOTED: usize = 1000;
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// Why a model request failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The model's server cannot be reached, for this reason.
    #[error(
        "the model's server cannot be reached: {0}. Check that it runs, and `url` under [model] in the config"
    )]
    Unreachable(String),
    /// The server returned this error status and text, after any retries.
    #[error("the model's server answered {0}: {1}")]
    Refused(u16, String),
    /// The reply was interrupted or malformed.
    #[error("the model's reply broke off: {0}")]
    BrokeOff(String),
}

#[derive(Clone)]
pub struct Model(Arc<ModelClient>);

struct ModelClient {
    client: Client,
    target: ServiceTarget,
    name: String,
    key: Option<String>,
}

/// The request to the model. Each reply and tool result is appended to it.
pub struct Conversation(ChatRequest);

pub struct Reply {
    pub calls: Vec<ToolCall>,
    pub is_cut_short: bool,
    pub usage: Usage,
    /// Parts such as signed reasoning, which must be sent back to the model with its calls.
    pub opaque: OpaqueParts,
}

#[derive(Default)]
pub struct OpaqueParts(Vec<ContentPart>);

impl Model {
    pub fn new(config: &ModelConfig, variables: &Variables, web: &Clients) -> Result<Self, String> {
        let key = config.key_env.as_ref().map(|name| {
            let key = variables.get(name).map(|key| key.trim().to_owned());
            key.filter(|key| !key.is_empty() && HeaderValue::from_str(key).is_ok()).ok_or(format!(
                "{name} does not hold its key. Set that variable, or change `key_env`"
            ))
        });
        let (key, base) = (key.transpose()?, config.url.path().trim_end_matches('/'));
        let (kind, path, headers) = match config.api {
            Api::OpenAi => {
                let bearer = key.iter().map(|key| ("authorization", format!("Bearer {key}")));
                (
                    AdapterKind::OpenAI,
                    format!("{}/chat/completions", base.trim_end_matches("/chat/completions")),
                    bearer.collect(),
                )
            }
            Api::Anthropic => {
                let mut headers = vec![("anthropic-version", ANTHROPIC_VERSION.to_owned())];
                headers.extend(key.clone().map(|key| ("x-api-key", key)));
                (
                    AdapterKind::Anthropic,
                    format!(
                        "{}/v1/messages",
                        base.trim_end_matches("/messages").trim_end_matches("/v1")
                    ),
                    headers,
                )
            }
        };
        let mut url = (*config.url).clone();
        url.set_path(&path);
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(url.as_str()),
            auth: AuthData::RequestOverride { url: url.to_string(), headers: headers.into() },
            // genai reads a suffix such as `-max` as a reasoning effort. The dot prevents that, and
            // the real name goes in the request body.
            model: ModelIden::new(kind, format!("{}.", config.name)),
        };
        let http =
            web.for_model(&url, key.is_some()).map_err(|error| root_cause(&error).to_string())?;
        let client =
            Client::builder().with_reqwest(http).build().map_err(|error| error.to_string())?;
        Ok(Self(Arc::new(ModelClient { client, target, name: config.name.clone(), key })))
    }

    /// Requests one reply. Its text is appended to `text` and passed to `on_text` as it streams in.
    pub async fn reply(
        &self,
        conversation: &Conversation,
        max_tokens: u32,
        text: &mut String,
        on_text: &(dyn Fn(&str) + Sync),
    ) -> Result<Reply, ModelError> {
        let options = ChatOptions::default()
            .with_max_tokens(max_tokens)
            .with_capture_tool_calls(true)
            .with_capture_reasoning_content(true)
            .with_capture_usage(true)
            .with_extra_body(json!({"model": self.0.name}));
        let mut retries = 0..RETRIES;
        loop {
            let (error, retry_after) =
                match self.stream(conversation, &options, text, on_text).await {
                    Ok(end) => return parse_reply(end),
                    Err(failure) => failure,
                };
            let is_transient =
                matches!(error, ModelError::Refused(408 | 429 | 500.., _)) && text.is_empty();
            let backoff = retries.next().map(|retry| {
                FIRST_RETRY_DELAY.mul_f32(2_f32.powi(retry as i32) * (1.0 - fastrand::f32() / 4.0))
            });
            match backoff.map(|backoff| retry_after.unwrap_or(backoff)) {
                Some(delay) if is_transient && delay <= MAX_RETRY_DELAY => {
                    tokio::time::sleep(delay).await
                }
                _ => return Err(error),
            }
        }
    }

    async fn stream(
        &self,
        conversation: &Conversation,
        options: &ChatOptions,
        text: &mut String,
        on_text: &(dyn Fn(&str) + Sync),
    ) -> Result<StreamEnd, (ModelError, Option<Duration>)> {
        let ModelClient { client, target, .. } = &*self.0;
        let received = Arc::new(AtomicUsize::new(0));
        let counter = received.clone();
        let options = options
            .clone()
            .with_raw_frame_fn(move |_, frame| _ = counter.fetch_add(frame.data.len(), Relaxed));
        let started =
            client.exec_chat_stream(target.clone(), conversation.0.clone(), Some(&options)).await;
        let mut events = started.map_err(|error| self.convert_error(&error))?.stream;
        let broke_off = |why: &str| (ModelError::BrokeOff(why.to_owned()), None);
        loop {
            let event = tokio::time::timeout(IDLE_TIMEOUT, events.next()).await;
            let event = event.map_err(|_| broke_off("its server said nothing for five minutes"))?;
            match event.ok_or_else(|| {
                broke_off("its server ended the stream early, or does not speak this `api`")
            })? {
                Ok(_) if text.len() > MAX_TEXT || received.load(Relaxed) > MAX_STREAM => {
                    return Err(broke_off("it is too long"));
                }
                Ok(ChatStreamEvent::Chunk(chunk)) => {
                    *text += &chunk.content;
                    on_text(&chunk.content);
                }
                Ok(ChatStreamEvent::End(end)) => return Ok(end),
                Ok(_) => {}
                Err(error) => return Err(self.convert_error(&error)),
            }
        }
    }

    /// Converts a genai error, and returns any `Retry-After` delay with it.
    fn convert_error(&self, error: &genai::Error) -> (ModelError, Option<Duration>) {
        let quote = |text: &str| {
            let json = serde_json::from_str::<Value>(text).unwrap_or_default();
            let message = ["/error/message", "/message", "/error"]
                .iter()
                .find_map(|at| json.pointer(at)?.as_str());
            let text =
                self.0.key.iter().fold(message.unwrap_or(text).to_owned(), |text, key| {
                    text.replace(key, "[key]")
                });
            shorten(text, MAX_QUOTED)
        };
        let error = match error {
            genai::Error::WebStream { error, .. } => {
                match (error.downcast_ref(), error.downcast_ref::<reqwest::Error>()) {
                    (Some(inner), _) => return self.convert_error(inner),
                    (_, Some(error)) if error.is_connect() => {
                        ModelError::Unreachable(root_cause(error).to_string())
                    }
                    _ => ModelError::BrokeOff(quote(&root_cause(&**error).to_string())),
                }
            }
            genai::Error::HttpError { status, body, headers, .. } => {
                let seconds =
                    headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                let delay = seconds.and_then(|seconds| Duration::try_from_secs_f32(seconds).ok());
                return (ModelError::Refused(status.as_u16(), quote(body)), delay);
            }
            // Anthropic reports overload inside the stream, after a status of 200.
            genai::Error::ChatResponse { body, .. }
                if body["error"]["type"] == "overloaded_error" =>
            {
                ModelError::Refused(529, quote(&body.to_string()))
            }
            genai::Error::ChatResponse { body, .. } => {
                ModelError::BrokeOff(quote(&body.to_string()))
            }
            genai::Error::StreamParse { serde_error, .. } => {
                ModelError::BrokeOff(format!("an event is not JSON: {serde_error}"))
            }
            other => ModelError::BrokeOff(quote(&other.to_string())),
        };
        (error, None)
    }
}

fn parse_reply(end: StreamEnd) -> Result<Reply, ModelError> {
    let (mut calls, mut opaque) = (Vec::<ToolCall>::new(), Vec::new());
    for part in end.captured_content.into_iter().flatten() {
        match part {
            ContentPart::ToolCall(chat::ToolCall {
                call_id: id,
                fn_name: name,
                fn_arguments: arguments,
                ..
            }) => {
                let arguments =
                    if is_too_deep(&arguments) { arguments.to_string().into() } else { arguments };
                // If a server indexes calls from 1, genai fills index 0 with a partial copy of the
                // first call. Drop that copy.
                calls.pop_if(|last| {
                    (&last.id, &last.name) == (&id, &name)
                        && (last.arguments.is_string() || last.arguments == arguments)
                });
                calls.push(ToolCall { id, name, arguments });
            }
            other => opaque.push(other),
        }
    }
    match &end.captured_stop_reason {
        Some(StopReason::ToolCall(_)) if calls.is_empty() => {
            Err(ModelError::BrokeOff("it asked for tools, and named none".to_owned()))
        }
        Some(StopReason::ContentFilter(why)) => {
            Err(ModelError::BrokeOff(format!("its provider stopped it, for `{why}`")))
        }
        reason => {
            let (usage, count) = (end.captured_usage.unwrap_or_default(), |tokens: Option<i32>| {
                tokens.map_or(0, |tokens| tokens.max(0) as u64)
            });
            Ok(Reply {
                calls,
                is_cut_short: reason.as_ref().is_some_and(StopReason::is_max_tokens),
                usage: Usage {
                    input_tokens: count(usage.prompt_tokens),
                    output_tokens: count(usage.completion_tokens),
                },
                opaque: OpaqueParts(opaque),
            })
        }
    }
}

impl Conversation {
    pub fn new<'a>(instructions: String, tools: impl Iterator<Item = &'a Entry>) -> Self {
        let tool = |entry: &Entry| {
            let tool = entry.definition();
            chat::Tool::new(entry.wire_name())
                .with_description(&tool.description)
                .with_schema(json!(tool.input.portable()))
        };
        Self(ChatRequest {
            system: Some(instructions).filter(|text| !text.is_empty()),
            tools: Some(tools.map(tool).collect::<Vec<_>>()).filter(|tools| !tools.is_empty()),
            ..ChatRequest::default()
        })
    }

    pub fn push(&mut self, message: &Message, OpaqueParts(mut parts): OpaqueParts) {
        let messages = &mut self.0.messages;
        match message {
            Message::User { content } => messages.push(ChatMessage::user(content)),
            Message::Assistant { content, tool_calls } => {
                parts.extend(
                    Some(content)
                        .filter(|text| !text.trim().is_empty())
                        .map(ContentPart::from_text),
                );
                parts.extend(tool_calls.iter().map(|call| {
                    // Servers refuse a history whose arguments are not an object, or are very deep.
                    let is_accepted = call.arguments.is_object() && !is_too_deep(&call.arguments);
                    let fn_arguments = if is_accepted { call.arguments.clone() } else { json!({}) };
                    let (call_id, fn_name) = (call.id.clone(), call.name.clone());
                    ContentPart::ToolCall(chat::ToolCall {
                        call_id,
                        fn_name,
                        fn_arguments,
                        thought_signatures: None,
                    })
                }));
                messages.extend(
                    (!parts.is_empty())
                        .then(|| ChatMessage::assistant(MessageContent::from_parts(parts))),
                );
            }
            Message::Tool { tool_call_id, content, .. } => {
                let result = ToolResponse::new(tool_call_id, content);
                // Anthropic wants the results of one turn in one message.
                match messages.last_mut().filter(|last| last.role == ChatRole::Tool) {
                    Some(last) => last.content.push(result),
                    None => messages.push(result.into()),
                }
            }
        }
    }
}

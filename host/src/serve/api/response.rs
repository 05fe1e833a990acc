//! Formats a run as the response object and events of OpenAI's Responses API.

use axum::response::sse;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::agent::{Answer, Event, LeftOut, Question, Stop};

/// Builds the response object. When streaming, it also sends an event for each change.
pub struct ResponseWriter {
    response: Value,
    output: Vec<Value>,
    /// The position and the text of the message that is being written.
    open_message: Option<(usize, String)>,
    events: Option<mpsc::UnboundedSender<sse::Event>>,
    sequence_number: u64,
    left_out: LeftOut,
}

impl ResponseWriter {
    pub fn new(
        id: &str,
        thread: Option<&str>,
        agent: String,
        now: i64,
        events: Option<mpsc::UnboundedSender<sse::Event>>,
    ) -> Self {
        let mut ids = json!({"streamId": id});
        thread.into_iter().for_each(|thread| ids["threadId"] = thread.into());
        let response = json!({
            "id": id, "object": "response", "created_at": now / 1000, "status": "in_progress", "model": agent,
            "output": [], "error": null, "incomplete_details": null, "metadata": ids,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
        });
        let mut writer = Self {
            response,
            output: Vec::new(),
            open_message: None,
            events,
            sequence_number: 0,
            left_out: LeftOut::default(),
        };
        ids["response"] = writer.response.clone();
        writer.send("response.created", ids);
        writer
    }

    pub fn observe(&mut self, event: Event<'_>) {
        match event {
            Event::Text(delta) => self.append_text(delta),
            Event::LeftOut { left_out, .. } => {
                self.left_out += left_out;
                self.response["metadata"]["leftOut"] = self.left_out.to_string().into();
            }
            Event::Call { agent, call, .. } => {
                let arguments = call
                    .arguments
                    .as_str()
                    .map_or_else(|| call.arguments.to_string(), str::to_owned);
                self.add_completed(json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments, "agent": agent}));
            }
            Event::Result { agent, call, content, is_error, .. } => {
                self.add_completed(json!({"type": "function_call_output", "call_id": call.id, "output": content, "is_error": is_error, "agent": agent}));
            }
        }
    }

    pub fn ask(
        &mut self,
        id: &str,
        Question { agent, id: call, tool, arguments, .. }: Question<'_>,
    ) {
        self.add_completed(json!({
            "type": "mcp_approval_request", "id": id, "call_id": call, "name": tool.wire_name(),
            "arguments": arguments.to_string(), "server_label": tool.plugin(), "effect": tool.definition().effect, "agent": agent,
        }));
    }

    /// Sends the last event, and returns the whole response.
    pub fn finish(&mut self, Answer { text, stop, usage, .. }: Answer) -> Value {
        self.close_message(if stop == Stop::Done { "completed" } else { "incomplete" });
        // OpenAI's types allow only its own codes and reasons, so Toolcrib's is in `type`.
        let (event, status, key, mut details) = match &stop {
            Stop::Done => ("response.completed", "completed", "error", Value::Null),
            Stop::Model(_) | Stop::Journal(_) => {
                ("response.failed", "failed", "error", json!({"code": "server_error"}))
            }
            Stop::Cancelled => {
                ("response.incomplete", "cancelled", "incomplete_details", json!({"reason": null}))
            }
            Stop::MaxSteps(_) | Stop::MaxToolCalls(_) => (
                "response.incomplete",
                "incomplete",
                "incomplete_details",
                json!({"reason": "max_messages"}),
            ),
            Stop::MaxTokens(_) => (
                "response.incomplete",
                "incomplete",
                "incomplete_details",
                json!({"reason": "max_output_tokens"}),
            ),
        };
        if stop != Stop::Done {
            (details["type"], details["message"]) = (stop.name().into(), stop.to_string().into());
        }
        let mut response = self.response.take();
        (response["status"], response[key]) = (status.into(), details);
        (response["output"], response["output_text"]) =
            (std::mem::take(&mut self.output).into(), text.into());
        let (input, output) = (usage.input_tokens, usage.output_tokens);
        response["usage"] = json!({
            "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
            "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        });
        self.send(event, json!({"response": response}));
        self.events = None;
        response
    }

    fn append_text(&mut self, delta: &str) {
        let (index, mut text) = self.open_message.take().unwrap_or_else(|| {
            let index = self.add(json!({"type": "message", "role": "assistant", "status": "in_progress", "content": []}));
            self.send_text_event("response.content_part.added", index, "part", text_part(""));
            (index, String::new())
        });
        self.send_text_event("response.output_text.delta", index, "delta", delta.into());
        text += delta;
        self.open_message = Some((index, text));
    }

    fn close_message(&mut self, status: &str) {
        let Some((index, text)) = self.open_message.take() else { return };
        self.send_text_event("response.output_text.done", index, "text", text.as_str().into());
        self.send_text_event("response.content_part.done", index, "part", text_part(&text));
        (self.output[index]["status"], self.output[index]["content"]) =
            (status.into(), json!([text_part(&text)]));
        self.send_item("response.output_item.done", index);
    }

    fn add_completed(&mut self, mut item: Value) {
        self.close_message("completed");
        item["status"] = "completed".into();
        let index = self.add(item);
        self.send_item("response.output_item.done", index);
    }

    fn add(&mut self, mut item: Value) -> usize {
        let index = self.output.len();
        if item["id"].is_null() {
            item["id"] =
                format!("{}_{index}", self.response["id"].as_str().unwrap_or_default()).into();
        }
        self.output.push(item);
        self.send_item("response.output_item.added", index);
        index
    }

    fn send_item(&mut self, event: &str, index: usize) {
        self.send(event, json!({"output_index": index, "item": self.output[index]}));
    }

    fn send_text_event(&mut self, event: &str, index: usize, key: &str, value: Value) {
        let mut data = json!({"item_id": self.output[index]["id"], "output_index": index, "content_index": 0, key: value});
        if key != "part" {
            data["logprobs"] = json!([]);
        }
        self.send(event, data);
    }

    fn send(&mut self, event: &str, mut data: Value) {
        let Some(events) = &self.events else { return };
        (data["type"], data["sequence_number"]) = (event.into(), self.sequence_number.into());
        self.sequence_number += 1;
        // A send fails only if the client disconnected, which also cancels the run.
        _ = events.send(sse::Event::default().event(event).data(data.to_string()));
    }
}

fn text_part(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": []})
}

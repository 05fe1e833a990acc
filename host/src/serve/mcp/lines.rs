//! JSON-RPC, a message to a line. Unlike rmcp's transport, it answers a line that it cannot read, so
//! that no client waits for ever, and it stops reading from a client that does not read.

use std::{
    fmt, io,
    sync::Arc,
    time::{Duration, Instant},
};

use rmcp::{
    ErrorData, RoleServer,
    model::{
        ClientJsonRpcMessage, ClientNotification, JsonRpcNotification, RequestId,
        ServerJsonRpcMessage,
    },
    transport::Transport,
};
use serde::{
    Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{calls::Calls, outbox::Outbox, streams::Input};
use crate::serve::Server;

const BUFFER: usize = 64 << 10;
/// No more is read while this many bytes wait to be written.
const MAX_BACKLOG: usize = 16 << 20;
/// How long an answer waits for those of the next lines.
const MAX_HOLD: Duration = Duration::from_millis(1);
/// How much of each end of an overlong line is kept, to find its id in.
const KEPT_END: usize = 4 << 10;

pub struct Lines {
    input: BufReader<Input>,
    outbox: Arc<Outbox>,
    calls: Arc<Calls>,
    line: Vec<u8>,
    is_cut: bool,
    flushed: Instant,
    server: Server,
}

impl Lines {
    pub fn new(input: Input, outbox: Arc<Outbox>, calls: Arc<Calls>, server: Server) -> Self {
        let input = BufReader::with_capacity(BUFFER, input);
        Self {
            input,
            outbox,
            calls,
            line: Vec::new(),
            is_cut: false,
            flushed: Instant::now(),
            server,
        }
    }

    /// Reads up to the end of a line or of the input. It may be dropped and begun again.
    async fn fill_line(&mut self) -> Option<()> {
        while !self.line.ends_with(b"\n") {
            if self.line.len() > BUFFER && (self.is_cut || self.line.len() > self.limit()) {
                self.line.drain(KEPT_END..self.line.len() - KEPT_END);
                self.is_cut = true;
            }
            let mut some = (&mut self.input).take(BUFFER as u64);
            if some.read_until(b'\n', &mut self.line).await.ok()? == 0 {
                return (!self.line.is_empty()).then_some(());
            }
        }
        Some(())
    }

    fn limit(&self) -> usize {
        self.server.config().longest_message()
    }

    /// The message on the line, or the answer to a line that holds none, if one is due.
    fn parse(&self) -> Result<ClientJsonRpcMessage, Option<Box<ServerJsonRpcMessage>>> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
        let parsed = (!self.is_cut).then(|| serde_json::from_slice(line));
        let error = match parsed {
            Some(Ok(message)) => return Ok(message),
            _ if line.is_empty() => return Err(None),
            Some(Err(error)) if error.is_data() => {
                ErrorData::invalid_request("this is no MCP message", None)
            }
            Some(Err(error)) => {
                ErrorData::parse_error(format!("cannot read the message: {error}"), None)
            }
            None => ErrorData::invalid_request(super::wire::too_long(self.limit()), None),
        };
        let Envelope { id, has_method, is_whole } = Envelope::of(line, self.is_cut);
        let is_notification = is_whole && has_method && id.is_none();
        Err((!is_notification).then(|| Box::new(ServerJsonRpcMessage::error(error, id))))
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (queued, outbox) = (self.outbox.push(&message), self.outbox.clone());
        outbox.flush();
        async move {
            // This is what slows a guest's logs down to the pace of their reader.
            outbox.backlog_within(BUFFER).await;
            queued
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // Answers to calls that came together leave together, which saves waking the client for each.
            if !self.input.buffer().contains(&b'\n') || self.flushed.elapsed() > MAX_HOLD {
                self.outbox.flush();
                self.flushed = Instant::now();
            }
            self.outbox.backlog_within(MAX_BACKLOG).await;
            if self.fill_line().await.is_none() {
                self.calls.finish().await;
                return None;
            }
            let is_taken = !self.is_cut && self.calls.take(&self.line);
            let parsed = if is_taken { Err(None) } else { self.parse() };
            self.is_cut = false;
            self.line.clear();
            self.line.shrink_to(BUFFER * 16);
            match parsed {
                Ok(message) => {
                    cancelled_by(&message).inspect(|id| self.calls.cancel(id));
                    return Some(message);
                }
                Err(Some(refusal)) => _ = self.outbox.push(&refusal),
                Err(None) => {}
            }
            // Lines that are already buffered would otherwise keep this task from all else.
            tokio::task::consume_budget().await;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.calls.finish().await;
        _ = tokio::time::timeout(Duration::from_secs(1), self.outbox.backlog_within(0)).await;
        Ok(())
    }
}

fn cancelled_by(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    match message {
        ClientJsonRpcMessage::Notification(JsonRpcNotification {
            notification: ClientNotification::CancelledNotification(cancelled),
            ..
        }) => cancelled.params.request_id.as_ref(),
        _ => None,
    }
}

/// What can be told of a message that cannot be read whole.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_method: bool,
    is_whole: bool,
}

impl Envelope {
    fn of(line: &[u8], is_cut: bool) -> Self {
        let (mut envelope, start) =
            (Self::default(), if is_cut { line.get(..KEPT_END) } else { None });
        let mut json = serde_json::Deserializer::from_slice(start.unwrap_or(line));
        envelope.is_whole = json.deserialize_map(&mut envelope).is_ok();
        // Some clients put the id last.
        let last = || {
            let at = memchr::memmem::rfind(line, br#""id":"#)?;
            serde_json::from_slice(line[at + 5..].strip_suffix(b"}")?).ok()
        };
        envelope.id = envelope.id.or_else(last);
        envelope
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_method |= key == "method";
            match &*key {
                "id" => self.id = map.next_value()?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

//! Newline-delimited JSON-RPC. Unlike rmcp's transport, it answers an unparsable line with an
//! error, so that no client hangs, and it stops reading from a client that is not reading.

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

use super::{calls::Calls, outbox::Outbox, streams::Input, wire};
use crate::{serve::Server, tool::json};

const BUFFER: usize = 64 << 10;
/// No more is read while this many bytes wait to be written.
const MAX_BACKLOG: usize = 16 << 20;
/// How long a response may be held back to be batched with later ones.
const MAX_HOLD: Duration = Duration::from_millis(1);
/// How much of each end of an overlong line is kept, to find its id in.
const KEPT_END: usize = 4 << 10;

pub struct LineTransport {
    input: BufReader<Input>,
    outbox: Arc<Outbox>,
    calls: Arc<Calls>,
    line: Vec<u8>,
    is_truncated: bool,
    flushed: Instant,
    server: Server,
}

impl LineTransport {
    pub fn new(input: Input, outbox: Arc<Outbox>, calls: Arc<Calls>, server: Server) -> Self {
        let input = BufReader::with_capacity(BUFFER, input);
        Self {
            input,
            outbox,
            calls,
            line: Vec::new(),
            is_truncated: false,
            flushed: Instant::now(),
            server,
        }
    }

    /// Reads up to the end of a line or of the input. Cancel-safe.
    async fn fill_line(&mut self) -> Option<()> {
        while !self.line.ends_with(b"\n") {
            if self.line.len() > BUFFER && (self.is_truncated || self.line.len() > self.limit()) {
                self.line.drain(KEPT_END..self.line.len() - KEPT_END);
                self.is_truncated = true;
            }
            let mut chunk = (&mut self.input).take(BUFFER as u64);
            if chunk.read_until(b'\n', &mut self.line).await.ok()? == 0 {
                return (!self.line.is_empty()).then_some(());
            }
        }
        Some(())
    }

    fn limit(&self) -> usize {
        self.server.config().longest_message()
    }

    /// Why the line may not be parsed, if it is too long or would take too much memory.
    fn refusal(&self) -> Option<String> {
        if self.is_truncated {
            return Some(wire::too_long(self.limit()));
        }
        let weighed =
            (self.line.len() > BUFFER).then(|| json::weigh_message(&self.line, self.limit()));
        Some(wire::too_dense(&weighed?.err()?))
    }

    /// Parses the line. On failure, returns the error response, if the line needs one.
    fn parse(
        &self,
        refusal: Option<String>,
    ) -> Result<ClientJsonRpcMessage, Option<Box<ServerJsonRpcMessage>>> {
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
        let parsed = refusal.map_or_else(|| Ok(serde_json::from_slice(line)), Err);
        let error = match parsed {
            Ok(Ok(message)) => return Ok(message),
            _ if line.is_empty() => return Err(None),
            Ok(Err(error)) if error.is_data() => {
                ErrorData::invalid_request("this is no MCP message", None)
            }
            Ok(Err(error)) => {
                ErrorData::parse_error(format!("cannot read the message: {error}"), None)
            }
            Err(refusal) => ErrorData::invalid_request(refusal, None),
        };
        let Envelope { id, has_method, is_complete } = Envelope::of(line, self.is_truncated);
        let is_notification = is_complete && has_method && id.is_none();
        Err((!is_notification).then(|| Box::new(ServerJsonRpcMessage::error(error, id))))
    }
}

impl Transport<RoleServer> for LineTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (queued, outbox) = (self.outbox.push(&message), self.outbox.clone());
        outbox.flush();
        async move {
            // Backpressure: this slows a guest's logs to the rate at which the client reads.
            outbox.backlog_within(BUFFER).await;
            queued
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // Batch the responses to calls that arrived together, to wake the client only once.
            if !self.input.buffer().contains(&b'\n') || self.flushed.elapsed() > MAX_HOLD {
                self.outbox.flush();
                self.flushed = Instant::now();
            }
            self.outbox.backlog_within(MAX_BACKLOG).await;
            if self.fill_line().await.is_none() {
                self.calls.finish().await;
                return None;
            }
            let refusal = self.refusal();
            let is_started = refusal.is_none() && self.calls.try_start(&self.line);
            let parsed = if is_started { Err(None) } else { self.parse(refusal) };
            self.is_truncated = false;
            self.line.clear();
            self.line.shrink_to(BUFFER * 16);
            match parsed {
                Ok(message) => {
                    cancelled_by(&message).inspect(|id| self.calls.cancel(id));
                    return Some(message);
                }
                Err(Some(response)) => _ = self.outbox.push(&response),
                Err(None) => {}
            }
            // Yield now and then, or buffered lines would starve other tasks.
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

/// The fields that can be recovered from a malformed or truncated message.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_method: bool,
    is_complete: bool,
}

impl Envelope {
    fn of(line: &[u8], is_truncated: bool) -> Self {
        let (mut envelope, start) =
            (Self::default(), if is_truncated { line.get(..KEPT_END) } else { None });
        let mut json = serde_json::Deserializer::from_slice(start.unwrap_or(line));
        envelope.is_complete = json.deserialize_map(&mut envelope).is_ok();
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

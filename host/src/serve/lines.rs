//! JSON-RPC, a message to a line. Unlike rmcp's transport, it answers a line that it cannot read, so
//! that no client waits for ever, and it stops reading from a client that does not read.

use std::{fmt, io, sync::Arc};

use rmcp::{
    ErrorData, RoleServer,
    model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::Transport,
};
use serde::{
    Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{Mutex, watch},
};

use super::{
    Server,
    stdio::{Input, Output},
};

const BUFFER: usize = 64 << 10;
/// No more is read while this many bytes wait to be written.
const MAX_BACKLOG: usize = 16 << 20;
/// How much of each end of an overlong line is kept, to find its id in.
const KEPT_END: usize = 4 << 10;

pub struct Lines {
    input: BufReader<Input>,
    output: Arc<Mutex<Output>>,
    backlog: watch::Sender<usize>,
    line: Vec<u8>,
    is_cut: bool,
    server: Server,
}

/// Bytes that count toward the backlog until they are written or given up.
struct Unsent(Vec<u8>, watch::Sender<usize>);

impl Drop for Unsent {
    fn drop(&mut self) {
        self.1.send_modify(|backlog| *backlog -= self.0.len());
    }
}

impl Lines {
    pub fn new(input: Input, output: Output, server: Server) -> Self {
        let (input, output) =
            (BufReader::with_capacity(BUFFER, input), Arc::new(Mutex::new(output)));
        Self {
            input,
            output,
            backlog: watch::Sender::new(0),
            line: Vec::new(),
            is_cut: false,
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
        let unsent = serde_json::to_vec(&message).map(|mut line| {
            line.push(b'\n');
            self.backlog.send_modify(|backlog| *backlog += line.len());
            Unsent(line, self.backlog.clone())
        });
        let output = self.output.clone();
        async move {
            let (unsent, mut output) = (unsent?, output.lock_owned().await);
            let mut write = Box::pin(async move {
                output.write_all(&unsent.0).await?;
                // All of it, and not just its bytes, is to be held until now.
                drop(unsent);
                output.flush().await
            });
            // rmcp drops the progress of a cancelled call, and half a line would spoil the next one.
            match std::future::poll_fn(|cx| std::task::Poll::Ready(write.as_mut().poll(cx))).await {
                std::task::Poll::Ready(written) => written,
                std::task::Poll::Pending => tokio::spawn(write).await?,
            }
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if *self.backlog.borrow() > MAX_BACKLOG {
                _ = self.backlog.subscribe().wait_for(|backlog| *backlog <= MAX_BACKLOG).await;
            }
            self.fill_line().await?;
            let parsed = self.parse();
            self.is_cut = false;
            self.line.clear();
            self.line.shrink_to(BUFFER * 16);
            match parsed {
                Ok(message) => return Some(message),
                Err(Some(refusal)) => _ = tokio::spawn(self.send(*refusal)),
                Err(None) => {}
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        let mut backlog = self.backlog.subscribe();
        let written = backlog.wait_for(|backlog| *backlog == 0);
        _ = tokio::time::timeout(std::time::Duration::from_secs(1), written).await;
        Ok(())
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

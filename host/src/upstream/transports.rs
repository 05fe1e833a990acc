//! Puts [`repair`] between a server and rmcp, on standard output and on streams of events.

use std::{borrow::Cow, collections::HashMap, io, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderName, HeaderValue};
use rmcp::{
    model::ClientJsonRpcMessage,
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
            StreamableHttpResponseLimits,
        },
    },
};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use super::repair::{repair, repair_line};

/// `output` with its lines repaired. One that is longer than `max_line` passes in pieces, and rmcp
/// refuses it.
pub fn repaired_lines(
    output: impl AsyncRead + Send + Unpin + 'static,
    max_line: usize,
) -> impl AsyncRead + Send + Unpin + 'static {
    let lines = stream::try_unfold(BufReader::new(output), move |mut output| async move {
        let mut line = Vec::new();
        let most = (max_line as u64).saturating_add(1);
        if (&mut output).take(most).read_until(b'\n', &mut line).await? == 0 {
            return io::Result::Ok(None);
        }
        if line.ends_with(b"\n")
            && let Cow::Owned(repaired) = repair_line(&line, max_line)
        {
            line = repaired;
        }
        Ok(Some((Bytes::from(line), output)))
    });
    StreamReader::new(lines.boxed())
}

/// An HTTP client whose events are repaired.
#[derive(Clone)]
pub struct RepairingClient {
    pub client: reqwest::Client,
    pub limits: StreamableHttpResponseLimits,
}

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

impl StreamableHttpClient for RepairingClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        use StreamableHttpPostResponse::Sse;
        let Self { client, limits } = self;
        let posted =
            client.post_message_with_response_limits(uri, message, session, auth, headers, *limits);
        Ok(match posted.await? {
            Sse(events, session) => {
                Sse(repaired_events(events, limits.max_sse_event_size), session)
            }
            other => other,
        })
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<BoxedSseResponse> {
        let (client, limit) = (&self.client, self.limits.max_sse_event_size);
        let events = client
            .get_stream_with_max_sse_event_size(uri, session, last_event, auth, headers, limit);
        Ok(repaired_events(events.await?, limit))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.client.delete_session(uri, session, auth, headers).await
    }
}

fn repaired_events(events: BoxedSseResponse, longest: usize) -> BoxedSseResponse {
    let repaired = events.map_ok(move |mut event| {
        event.data = event.data.map(|data| repair(&data, longest).unwrap_or(data));
        event
    });
    repaired.boxed()
}

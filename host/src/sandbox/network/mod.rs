//! A guest's network access: only the HTTP requests that its grants allow.
//!
//! The host never follows redirects. A guest that follows one makes a new request, which is checked
//! like any other.

mod bodies;
mod exchange;
mod scrub;
mod whole;

use std::sync::Arc;

use exchange::Exchange;
use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime_wasi::{
    p2::bindings::sockets,
    sockets::{WasiSockets, WasiSocketsCtxView, WasiSocketsView},
};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpHooks};

use super::{
    access::{Access, CallLedger},
    state::InstanceState,
};
use crate::{
    grant::Refusal,
    tool::{Event, Observer, names::shorten},
};

const REQUESTS_AT_ONCE: usize = 8;
/// A guest may hold hundreds of header sets and body streams, so the size of each is capped low.
const MAX_HEADER_BYTES: usize = 32 << 10;
const CHUNK_BYTES: usize = 64 << 10;

/// Always links wasi:http, since JavaScript guests import it even if they do not use it. Grants are
/// checked for each request instead.
pub fn add_to_linker(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    /// The WASI context denies socket and DNS calls silently, so record the refusal here.
    fn refused(state: &mut InstanceState) -> WasiSocketsCtxView<'_> {
        state.refuse(Refusal::Socket);
        state.sockets()
    }
    sockets::tcp_create_socket::add_to_linker::<_, WasiSockets>(linker, refused)?;
    sockets::udp_create_socket::add_to_linker::<_, WasiSockets>(linker, refused)?;
    sockets::ip_name_lookup::add_to_linker::<_, WasiSockets>(linker, refused)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

pub fn context() -> WasiHttpCtx {
    let mut context = WasiHttpCtx::new();
    context.set_field_size_limit(MAX_HEADER_BYTES);
    context
}

/// Sends one instance's requests.
#[derive(Clone)]
pub struct Sender {
    access: Arc<Access>,
    ledger: Arc<CallLedger>,
    request_permits: Arc<Semaphore>,
    body_budget: bodies::BodyBudget,
    pub only_reads: bool,
    pub observer: Option<Observer>,
}

impl Sender {
    pub fn new(access: Arc<Access>, ledger: Arc<CallLedger>) -> Self {
        let request_permits = Arc::new(Semaphore::new(REQUESTS_AT_ONCE));
        Self {
            body_budget: bodies::BodyBudget::new(access.total_memory.clone()),
            access,
            ledger,
            request_permits,
            only_reads: true,
            observer: None,
        }
    }

    /// Checks the grants before returning the future, so that a refusal is recorded for this call
    /// even if the guest never awaits the response.
    fn exchange(
        &self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> impl Future<Output = Result<http::Response<WasiBody>, Error>> + use<> {
        let watched = self.observer.clone().map(|observer| {
            let texts = [request.method().to_string(), request.uri().to_string()];
            (observer, texts.map(|text| shorten(text, Event::MAX_TEXT)))
        });
        let exchange = Exchange::admit(self.clone(), request, options);
        let ended = self.ledger.call_ended();
        async move {
            let run = async { exchange?.run().await };
            let response =
                ended.run_until_cancelled(run).await.ok_or(Error::ConnectionTerminated)?;
            if let Some((observer, [method, url])) = watched {
                let status = response.as_ref().map(|response| response.status().as_u16());
                observer(Event::Request { method, url, status: status.map_err(explain) });
            }
            response
        }
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::HttpRequestDenied => "the host refused the request".to_owned(),
        Error::InternalError(Some(cause)) => cause.clone(),
        other => other.to_string(),
    }
}

type HookFuture<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: HookFuture<()>,
    ) -> HookFuture<(http::Response<WasiBody>, HookFuture<()>)> {
        let response = self.exchange(request, options.unwrap_or_default());
        Box::new(async { Ok((response.await?, Box::new(async { Ok(()) }) as HookFuture<()>)) })
    }

    /// The HTTP client sets `Host` from the URL that was checked against the grants.
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }
}

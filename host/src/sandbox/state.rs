//! The host's side of one instance.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wasmtime::{CallHook, CallHookHandler, StoreContextMut, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView, filesystem::WasiFilesystemCtxView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::{
    access::{Access, Ledger},
    bindings::host,
    console::Console,
    files::{Files, OpenFiles},
    meter::MemoryMeter,
    network::{self, Sender},
};
use crate::{
    grant::Refusal,
    tool::{Caller, Event, Failure, Level, Limits, Observer, Report, names::shorten},
};

pub const MAX_HANDLES: usize = 1024;
/// A host call cannot be stopped once it has begun, so none may be long.
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub struct State {
    pub memory: MemoryMeter,
    access: Arc<Access>,
    call: CallTerms,
    /// Made at the guest's first WASI call, which many never make.
    wasi: Option<Box<Wasi>>,
    slice_started: Option<Instant>,
}

/// What differs between the calls of one instance.
#[derive(Default)]
pub struct CallTerms {
    pub caller: Caller,
    pub observer: Option<Observer>,
    /// Holds the tool to a declared effect of `read`.
    pub only_reads: bool,
    pub write_limit: u64,
}

struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    console: Console,
    ledger: Arc<Ledger>,
    open_files: OpenFiles,
    http: WasiHttpCtx,
    sender: Sender,
}

impl State {
    pub fn new(access: Arc<Access>, limits: &Limits) -> Self {
        Self {
            memory: MemoryMeter::new(limits.memory),
            access,
            call: CallTerms::default(),
            wasi: None,
            slice_started: None,
        }
    }

    pub fn begin_call(&mut self, terms: CallTerms) {
        if let Some(wasi) = &mut self.wasi {
            wasi.begin_call(&terms);
        }
        self.call = terms;
        self.memory.refused = false;
        self.slice_started = None;
    }

    pub fn end_call(&mut self, report: &mut Report) {
        self.call.observer = None;
        report.memory = self.memory.used();
        if let Some(wasi) = &mut self.wasi {
            wasi.sender.observer = None;
            report.console = wasi.console.take();
            report.refusals = wasi.ledger.end_call();
            wasi.open_files.end_call(&self.access.grants, report);
        }
    }

    /// Saves the files that a guest has left open, once it has returned. The inner error is that
    /// of any file which this call could not save.
    pub async fn finish_files(&mut self) -> wasmtime::Result<Result<(), Failure>> {
        if self.wasi.as_ref().is_some_and(|wasi| wasi.open_files.has_drafts()) {
            self.spoil_drafts_if_out_of_memory();
            self.files().publish_all().await?;
        }
        Ok(self.wasi.as_mut().and_then(|wasi| wasi.open_files.take_failure()).map_or(Ok(()), Err))
    }

    /// A guest that runs out of memory may close its open files as it unwinds, half written.
    fn spoil_drafts_if_out_of_memory(&mut self) {
        if std::mem::take(&mut self.memory.just_refused)
            && let Some(wasi) = &self.wasi
        {
            wasi.open_files.spoil_drafts();
        }
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.wasi().0.ledger.refuse(refusal);
    }

    pub fn files(&mut self) -> Files<'_> {
        let only_reads = self.call.only_reads;
        let (Wasi { context, table, ledger, open_files, .. }, access) = self.wasi();
        Files {
            wasi: WasiFilesystemCtxView { ctx: context.filesystem(), table },
            open: open_files,
            access,
            ledger,
            only_reads,
        }
    }

    fn wasi(&mut self) -> (&mut Wasi, &Arc<Access>) {
        (
            self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.access, &self.call))),
            &self.access,
        )
    }

    fn tell(&self, event: Event) {
        if let Some(observer) = &self.call.observer {
            observer(event);
        }
    }
}

impl Wasi {
    fn new(access: &Arc<Access>, terms: &CallTerms) -> Self {
        let (console, ledger) = (Console::default(), Arc::<Ledger>::default());
        let context = WasiCtx::builder()
            .envs(&access.env)
            .stdout(console.clone())
            .stderr(console.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let sender = Sender::new(access.clone(), ledger.clone());
        let mut wasi = Self {
            context,
            table,
            console,
            ledger,
            open_files: OpenFiles::default(),
            http: network::context(),
            sender,
        };
        wasi.begin_call(terms);
        wasi
    }

    fn begin_call(&mut self, terms: &CallTerms) {
        // A stream that an earlier call left open is of no use to a tool that only reads.
        self.ledger.begin_call(if terms.only_reads { 0 } else { terms.write_limit });
        self.sender.only_reads = terms.only_reads;
        self.sender.observer.clone_from(&terms.observer);
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (Wasi { context, table, .. }, _) = self.wasi();
        WasiCtxView { ctx: context, table }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let (Wasi { http, table, sender, .. }, _) = self.wasi();
        WasiHttpCtxView { ctx: http, table, hooks: sender }
    }
}

impl host::Host for State {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.tell(Event::Log { level, message: shorten(message, Event::MAX_TEXT) });
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        let message = message.map(|message| shorten(message, Event::MAX_TEXT));
        self.tell(Event::Progress { done, total, message });
    }

    fn settings(&mut self) -> String {
        Some(&*self.access.settings).filter(|json| !json.is_empty()).unwrap_or("{}").to_owned()
    }

    async fn invoke(
        &mut self,
        name: String,
        arguments: String,
    ) -> Result<String, host::InvokeError> {
        let refusal = match self.access.functions.get(&name) {
            None => Refusal::NoSuchFunction,
            Some(_) if !self.access.grants.host.contains(&name) => Refusal::Function(name),
            Some(_) if self.call.only_reads => Refusal::FunctionByReader,
            Some(function) => {
                return function
                    .call(self.call.caller.clone(), &arguments)
                    .await
                    .map_err(host::InvokeError::Failed);
            }
        };
        self.refuse(refusal);
        Err(host::InvokeError::Denied("the host refused it".to_owned()))
    }

    async fn send(&mut self, request: host::Request) -> Result<host::Response, String> {
        self.wasi().0.sender.send_whole(request).await
    }
}

/// Makes a guest yield between host calls. A loop over a costly one burns almost no fuel, so
/// without this it would outrun its deadline and hold its thread.
///
/// It also saves each file that the guest has just closed, since dropping a handle cannot wait.
pub struct BetweenHostCalls;

#[async_trait::async_trait]
impl CallHookHandler<State> for BetweenHostCalls {
    async fn handle_call_event(
        &self,
        mut store: StoreContextMut<'_, State>,
        event: CallHook,
    ) -> wasmtime::Result<()> {
        let state = store.data_mut();
        if matches!(event, CallHook::ReturningFromHost)
            && state.wasi.as_ref().is_some_and(|wasi| wasi.open_files.has_closed_drafts())
        {
            state.files().publish_closed().await?;
        }
        if matches!(event, CallHook::CallingHost) {
            state.spoil_drafts_if_out_of_memory();
            let now = Instant::now();
            if now - *state.slice_started.get_or_insert(now) >= TIME_SLICE {
                tokio::task::yield_now().await;
                state.slice_started = Some(Instant::now());
            }
        }
        Ok(())
    }
}

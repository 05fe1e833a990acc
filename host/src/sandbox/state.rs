//! The host-side state of one instance: the data in its wasmtime store.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wasmtime::{CallHook, CallHookHandler, StoreHookState, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView, filesystem::WasiFilesystemCtxView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::{
    access::{Access, CallLedger},
    bindings::host,
    console::Console,
    files::{FilesystemView, OpenFiles},
    meter::MemoryMeter,
    network::{self, Sender},
};
use crate::{
    grant::Refusal,
    tool::{Caller, Event, Failure, Level, Limits, Observer, Report, Slot, names::shorten},
};

pub const MAX_HANDLES: usize = 1024;
/// Caps one request for random bytes. A host call cannot be interrupted, so each must be short.
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub struct InstanceState {
    pub memory: MemoryMeter,
    access: Arc<Access>,
    call: CallOptions,
    /// Created lazily at the guest's first WASI call, since many guests never make one.
    wasi: Option<Box<Wasi>>,
    slice_started: Option<Instant>,
}

/// The options that can change from one call of an instance to the next.
#[derive(Default)]
pub struct CallOptions {
    pub caller: Caller,
    pub observer: Option<Observer>,
    pub slot: Option<Arc<Slot>>,
    /// Whether the tool declares the effect `read`, which the sandbox then enforces.
    pub only_reads: bool,
    pub write_limit: u64,
}

struct Wasi {
    context: WasiCtx,
    table: ResourceTable,
    console: Console,
    ledger: Arc<CallLedger>,
    open_files: OpenFiles,
    http: WasiHttpCtx,
    sender: Sender,
}

impl InstanceState {
    pub fn new(access: Arc<Access>, limits: &Limits) -> Self {
        Self {
            memory: MemoryMeter::new(limits.memory, access.total_memory.claim()),
            access,
            call: CallOptions::default(),
            wasi: None,
            slice_started: None,
        }
    }

    pub fn begin_call(&mut self, options: CallOptions) {
        if let Some(wasi) = &mut self.wasi {
            wasi.begin_call(&options);
        }
        self.call = options;
        self.memory.refused = None;
        self.slice_started = None;
    }

    pub fn end_call(&mut self, report: &mut Report) {
        // An instance that keeps state must not hold on to these between calls.
        (self.call.observer, self.call.slot) = (None, None);
        report.memory = self.memory.used();
        if let Some(wasi) = &mut self.wasi {
            wasi.sender.observer = None;
            report.console = wasi.console.take();
            report.refusals = wasi.ledger.end_call();
            wasi.open_files.end_call(&self.access.grants, report);
        }
    }

    /// Saves the files that the guest left open when it returned. The inner error reports the first
    /// file that this call could not save.
    pub async fn finish_files(&mut self) -> wasmtime::Result<Result<(), Failure>> {
        if self.wasi.as_ref().is_some_and(|wasi| wasi.open_files.has_drafts()) {
            self.invalidate_drafts_if_out_of_memory();
            self.files().publish_all().await?;
        }
        Ok(self.wasi.as_mut().and_then(|wasi| wasi.open_files.take_failure()).map_or(Ok(()), Err))
    }

    /// A guest that runs out of memory may close half-written files as it unwinds. Those must not
    /// be saved.
    fn invalidate_drafts_if_out_of_memory(&mut self) {
        if std::mem::take(&mut self.memory.refused_since_host_call)
            && let Some(wasi) = &self.wasi
        {
            wasi.open_files.invalidate_drafts();
        }
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.wasi().0.ledger.refuse(refusal);
    }

    pub fn files(&mut self) -> FilesystemView<'_> {
        let (only_reads, slot) = (self.call.only_reads, self.call.slot.clone());
        let (Wasi { context, table, ledger, open_files, .. }, access) = self.wasi();
        FilesystemView {
            wasi: WasiFilesystemCtxView { ctx: context.filesystem(), table },
            open: open_files,
            access,
            ledger,
            slot,
            only_reads,
        }
    }

    fn wasi(&mut self) -> (&mut Wasi, &Arc<Access>) {
        (
            self.wasi.get_or_insert_with(|| Box::new(Wasi::new(&self.access, &self.call))),
            &self.access,
        )
    }

    fn emit(&self, event: Event) {
        if let Some(observer) = &self.call.observer {
            observer(event);
        }
    }
}

impl Wasi {
    fn new(access: &Arc<Access>, options: &CallOptions) -> Self {
        let (console, ledger) = (Console::default(), Arc::<CallLedger>::default());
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
        wasi.begin_call(options);
        wasi
    }

    fn begin_call(&mut self, options: &CallOptions) {
        // A limit of 0 stops a read-only tool from writing through a stream that an earlier call
        // left open.
        self.ledger.begin_call(if options.only_reads { 0 } else { options.write_limit });
        self.sender.only_reads = options.only_reads;
        self.sender.observer.clone_from(&options.observer);
    }
}

impl WasiView for InstanceState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (Wasi { context, table, .. }, _) = self.wasi();
        WasiCtxView { ctx: context, table }
    }
}

impl WasiHttpView for InstanceState {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let (Wasi { http, table, sender, .. }, _) = self.wasi();
        WasiHttpCtxView { ctx: http, table, hooks: sender }
    }
}

impl host::Host for InstanceState {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => Level::Debug,
            host::Level::Info => Level::Info,
            host::Level::Warn => Level::Warn,
            host::Level::Error => Level::Error,
        };
        self.emit(Event::Log { level, message: shorten(message, Event::MAX_TEXT) });
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        let message = message.map(|message| shorten(message, Event::MAX_TEXT));
        self.emit(Event::Progress { done, total, message });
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

/// Makes a guest yield between host calls. A loop over an expensive host call burns almost no fuel,
/// so without this hook it would miss its deadline and block its thread.
///
/// The hook also saves each file that the guest has just closed, because dropping a handle is
/// synchronous and cannot wait for the save.
pub struct HostCallHook;

#[async_trait::async_trait]
impl CallHookHandler<InstanceState> for HostCallHook {
    async fn handle_call_event(
        &self,
        mut store: StoreHookState<'_, InstanceState>,
        event: CallHook,
    ) -> wasmtime::Result<()> {
        let state = store.data_mut();
        if matches!(event, CallHook::ReturningFromHost)
            && state.wasi.as_ref().is_some_and(|wasi| wasi.open_files.has_closed_drafts())
        {
            state.files().publish_closed().await?;
        }
        if matches!(event, CallHook::CallingHost) {
            state.invalidate_drafts_if_out_of_memory();
            let now = Instant::now();
            if now - *state.slice_started.get_or_insert(now) >= TIME_SLICE {
                tokio::task::yield_now().await;
                state.slice_started = Some(Instant::now());
            }
        }
        Ok(())
    }
}

//! The host's side of one instance.

use std::time::{Duration, Instant};

use wasmtime::{CallHook, CallHookHandler, StoreContextMut, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::{bindings::host, console::Console, meter::MemoryMeter};
use crate::tool::{Event, Level, Limits, Observer, names::shorten};

pub const MAX_HANDLES: usize = 1024;
/// A host call cannot be stopped once it has begun, so none may be long.
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const MAX_EVENT_TEXT: usize = 8 << 10;
const TIME_SLICE: Duration = Duration::from_millis(1);

pub struct State {
    pub memory: MemoryMeter,
    pub observer: Option<Observer>,
    /// Made at the guest's first WASI call, which many never make.
    wasi: Option<Box<(WasiCtx, Console)>>,
    table: ResourceTable,
    slice_started: Option<Instant>,
}

impl State {
    pub fn new(limits: &Limits) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            memory: MemoryMeter::new(limits.memory),
            observer: None,
            wasi: None,
            table,
            slice_started: None,
        }
    }

    /// Forgets what the last call left.
    pub fn begin_call(&mut self, observer: Option<Observer>) {
        self.observer = observer;
        self.memory.refused = false;
        self.slice_started = None;
    }

    pub fn take_console(&mut self) -> String {
        self.wasi.as_ref().map(|wasi| wasi.1.take()).unwrap_or_default()
    }

    fn tell(&self, event: Event) {
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let console = Console::default();
            let ctx = WasiCtx::builder()
                .stdout(console.clone())
                .stderr(console.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .max_random_size(MAX_RANDOM_BYTES)
                .build();
            Box::new((ctx, console))
        });
        WasiCtxView { ctx: &mut wasi.0, table: &mut self.table }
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
        self.tell(Event::Log { level, message: shorten(message, MAX_EVENT_TEXT) });
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: Option<String>) {
        let message = message.map(|message| shorten(message, MAX_EVENT_TEXT));
        self.tell(Event::Progress { done, total, message });
    }

    fn settings(&mut self) -> String {
        "{}".to_owned()
    }

    fn invoke(&mut self, name: String, _arguments: String) -> Result<String, host::InvokeError> {
        Err(host::InvokeError::Denied(format!("the function `{name}` is not granted")))
    }
}

/// Makes a guest yield between host calls. A loop over a costly one burns almost no fuel, so
/// without this it would outrun its deadline and hold its thread.
pub struct YieldBetweenHostCalls;

#[async_trait::async_trait]
impl CallHookHandler<State> for YieldBetweenHostCalls {
    async fn handle_call_event(
        &self,
        mut store: StoreContextMut<'_, State>,
        event: CallHook,
    ) -> wasmtime::Result<()> {
        if matches!(event, CallHook::CallingHost) {
            let (now, state) = (Instant::now(), store.data_mut());
            if now - *state.slice_started.get_or_insert(now) >= TIME_SLICE {
                tokio::task::yield_now().await;
                state.slice_started = Some(Instant::now());
            }
        }
        Ok(())
    }
}

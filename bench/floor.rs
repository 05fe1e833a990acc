//! A fresh-instance call on bare wasmtime at its fastest: WASI, async calls, fuel, `InstancePre`,
//! and the tuned pool. It checks no arguments, and has no timeout or memory limit.

use exports::toolcrib::plugin::toolkit::Block;
use wasmtime::{
    Config, Enabled, Engine, PoolingAllocationConfig, Store,
    component::{Component, Linker, ResourceTable},
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};

wasmtime::component::bindgen!({ path: "../wit", world: "plugin", exports: { default: async } });

pub struct Floor(PluginPre<State>);

struct State(WasiCtx, ResourceTable);

/// Python and JavaScript guests import HTTP and the host's functions, and these jobs use neither.
impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        unreachable!()
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

impl Floor {
    pub fn new(component: &[u8]) -> Self {
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(2 << 20)
            .table_keep_resident(2 << 20)
            .pagemap_scan(Enabled::Auto);
        let engine = Engine::new(
            Config::new().consume_fuel(true).concurrency_support(false).allocation_strategy(pool),
        )
        .unwrap();
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker).unwrap();
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker).unwrap();
        let mut host = linker.instance("toolcrib:plugin/host@0.1.0").unwrap();
        for function in ["log", "progress", "settings", "invoke", "send"] {
            host.func_new(function, |_, _, _, _| unreachable!()).unwrap();
        }
        let component = Component::new(&engine, component).unwrap();
        Self(PluginPre::new(linker.instantiate_pre(&component).unwrap()).unwrap())
    }

    pub async fn call(&self, tool: &str, arguments: &str) -> String {
        let mut store =
            Store::new(self.0.engine(), State(WasiCtx::builder().build(), ResourceTable::new()));
        store.set_fuel(20_000_000_000).unwrap();
        let plugin = self.0.instantiate_async(&mut store).await.unwrap();
        let mut output = plugin
            .toolcrib_plugin_toolkit()
            .call_call(&mut store, tool, arguments)
            .await
            .unwrap()
            .unwrap();
        match output.content.pop() {
            Some(Block::Text(text)) => text,
            _ => output.structured.unwrap(),
        }
    }
}

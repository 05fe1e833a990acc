//! Answers an MCP client's requests.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use serde_json::Value;
use tokio::sync::{SetOnce, watch};

use super::wire;
use crate::{CallContext, ErrorKind, Host, LoadError, registry::Snapshot, tool::CancellationToken};

#[derive(Clone, Default)]
pub struct Handler {
    pub loaded: Arc<SetOnce<Result<Host, Arc<LoadError>>>>,
    pub connected: Arc<SetOnce<Result<(), Arc<LoadError>>>>,
    /// Stops the server, once the replies under way are written.
    pub stop: CancellationToken,
}

impl Handler {
    async fn host(&self) -> Result<&Host, ErrorData> {
        self.loaded.wait().await.as_ref().map_err(|error| self.give_up(error))
    }

    /// The host, once its MCP servers have answered or have had their time.
    async fn connected_host(&self) -> Result<&Host, ErrorData> {
        let host = self.host().await?;
        self.connected.wait().await.as_ref().map_err(|error| self.give_up(error))?;
        Ok(host)
    }

    fn give_up(&self, error: &LoadError) -> ErrorData {
        self.stop.cancel();
        ErrorData::internal_error(format!("Toolcrib could not load its plugins:\n{error}"), None)
    }

    /// The snapshots after the first whole one.
    async fn changes(&self) -> Option<watch::Receiver<Arc<Snapshot>>> {
        self.connected.wait().await.as_ref().ok()?;
        Some(self.loaded.get()?.as_ref().ok()?.snapshots())
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new("toolcrib", env!("CARGO_PKG_VERSION")))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let handler = self.clone();
        tokio::spawn(async move {
            let Some(mut changes) = handler.changes().await else { return };
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        let mut accepted = SubscriptionFilter::default();
        accepted.tools_list_changed = requested.tools_list_changed;
        Some(accepted)
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let forward = async {
            let mut changes = self.changes().await?;
            while changes.changed().await.is_ok()
                && context.sink().notify_tool_list_changed().await.is_ok()
            {}
            Some(())
        };
        tokio::select! {
            _ = forward => {}
            () = context.cancelled() => {}
        }
        Ok(())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let snapshot = self.connected_host().await?.snapshot();
        let tools = snapshot.index.entries().iter().map(wire::tool).collect();
        Ok(ListToolsResult::with_all_items(tools)
            .with_ttl_ms(0)
            .with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let context = CallContext::default().with_cancellation(context.ct);
        let mut host = self.host().await?;
        // A slow server holds up only the calls that may be for it.
        if !self.connected.initialized() && host.snapshot().index.get(&request.name).is_err() {
            host = self.connected_host().await?;
        }
        match host.call_with(&request.name, arguments, &context).await.result {
            // MCP makes this one a protocol error. A model can act on the rest.
            Err(error) if error.kind() == ErrorKind::UnknownTool => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            result => Ok(wire::result(result).into()),
        }
    }
}

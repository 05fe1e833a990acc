//! Answers an MCP client's requests.

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::Value;
use tokio::sync::SetOnce;

use super::wire;
use crate::{CallContext, ErrorKind, Host, LoadError, tool::CancellationToken};

pub struct Handler {
    pub loaded: Arc<SetOnce<Result<Host, Arc<LoadError>>>>,
    /// Stops the server, once the replies under way are written.
    pub stop: CancellationToken,
}

impl Handler {
    async fn host(&self) -> Result<&Host, ErrorData> {
        self.loaded.wait().await.as_ref().map_err(|error| {
            self.stop.cancel();
            ErrorData::internal_error(
                format!("Toolcrib could not load its plugins:\n{error}"),
                None,
            )
        })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("toolcrib", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let snapshot = self.host().await?.snapshot();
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
        match self.host().await?.call_with(&request.name, arguments, &context).await.result {
            // MCP makes this one a protocol error. A model can act on the rest.
            Err(error) if error.kind() == ErrorKind::UnknownTool => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            result => Ok(wire::result(result).into()),
        }
    }
}

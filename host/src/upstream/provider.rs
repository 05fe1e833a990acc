//! An MCP server as a provider of tools.

use std::sync::Arc;

use async_trait::async_trait;

use super::{DownReason, ToolList, Upstream};
use crate::tool::{Call, Caller, Definition, Failure, Output, Provider, Report, Reservation, Tool};

struct McpProvider {
    server: Arc<Upstream>,
    /// Added to the server's tool names, and stripped again for a call.
    prefix: String,
}

impl Upstream {
    /// The tools in `list`, which this server gave, each with `prefix` before its name.
    pub fn tools(self: &Arc<Self>, list: &ToolList, prefix: &str) -> Vec<Tool> {
        let provider = Arc::new(McpProvider { server: self.clone(), prefix: prefix.to_owned() });
        let tool = |definition: &Definition| {
            let name = format!("{prefix}{}", definition.name);
            Tool::new(Definition { name, ..definition.clone() }, provider.clone())
        };
        list.tools.iter().map(tool).collect()
    }
}

#[async_trait]
impl Provider for McpProvider {
    async fn prepare(&self, _: &Caller) -> Result<Reservation, Failure> {
        self.server.connection().await.map(|_| None).map_err(|reason| self.down(reason))
    }

    async fn call(
        &self,
        call: Call<'_>,
        _: Reservation,
        _: &mut Report,
    ) -> Result<Output, Failure> {
        let connection = self.server.connection().await.map_err(|reason| self.down(reason))?;
        let name = call.tool.name.strip_prefix(&self.prefix).unwrap_or(&call.tool.name);
        connection.call(name, call).await.map_err(|failure| match failure {
            Failure::Failed(message) => Failure::Failed(self.server.target.redact(&message)),
            other => other,
        })
    }
}

impl McpProvider {
    fn down(&self, reason: DownReason) -> Failure {
        Failure::Failed(format!("its MCP server `{}` is down: {reason}", self.server.name()))
    }
}

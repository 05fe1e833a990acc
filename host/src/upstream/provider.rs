//! An MCP server as a provider of tools.

use std::sync::Arc;

use async_trait::async_trait;

use super::Server;
use crate::tool::{Call, Definition, Failure, Limits, Output, Provider, Report, Share, Tool};

struct McpProvider {
    server: Arc<Server>,
    /// What goes before the server's own names for its tools.
    prefix: String,
    limits: Limits,
    share: Arc<Share>,
}

impl Server {
    /// Its tools, each with `prefix` before its name, or `None` if it has never given them.
    pub fn tools(
        self: &Arc<Self>,
        prefix: &str,
        limits: Limits,
        share: Arc<Share>,
    ) -> Option<Vec<Tool>> {
        let provider = Arc::new(McpProvider {
            server: self.clone(),
            prefix: prefix.to_owned(),
            limits,
            share,
        });
        let tool = |definition: &Definition| {
            let definition =
                Definition { name: format!("{prefix}{}", definition.name), ..definition.clone() };
            Tool { definition: Arc::new(definition), provider: provider.clone() }
        };
        Some(self.definitions()?.iter().map(tool).collect())
    }
}

#[async_trait]
impl Provider for McpProvider {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn share(&self) -> Option<&Share> {
        Some(&self.share)
    }

    async fn prepare(&self) -> Result<(), Failure> {
        self.server.connection().await.map(drop).map_err(|reason| self.down(reason))
    }

    async fn call(&self, call: Call<'_>, _: &mut Report) -> Result<Output, Failure> {
        let connection = self.server.connection().await.map_err(|reason| self.down(reason))?;
        let name = call.tool.name.strip_prefix(&self.prefix).unwrap_or(&call.tool.name);
        connection.call(name, call, self.limits.output).await.map_err(|failure| match failure {
            Failure::Failed(message) => Failure::Failed(self.server.target.redact(message)),
            other => other,
        })
    }
}

impl McpProvider {
    fn down(&self, reason: String) -> Failure {
        Failure::Failed(format!("its MCP server `{}` is down: {reason}", self.server.name()))
    }
}

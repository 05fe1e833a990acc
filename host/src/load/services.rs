//! The parts of a host that outlast its reloads.

use std::sync::Arc;

use super::{Cause, LoadError, LoadRequest, Problem};
use crate::{sandbox::Sandbox, tool::Slots, upstream::Upstreams, web::Clients};

/// The sandbox and the upstreams track what is running, so that a reload reuses unchanged
/// components, instances and servers.
pub struct Services {
    pub sandbox: Arc<Sandbox>,
    pub upstreams: Upstreams,
    pub slots: Slots,
    pub clients: Arc<Clients>,
    /// Warnings from creating these services. Every load reports them again.
    pub(super) warnings: Vec<Problem>,
}

impl Services {
    pub fn new(request: &LoadRequest) -> Result<Self, LoadError> {
        let (project, clients) = (&request.project, Arc::<Clients>::default());
        let limits = project.config.limits;
        let sandbox = Sandbox::new(limits.concurrency, clients.clone(), request.on_compile.clone());
        let mut sandbox = sandbox.map_err(Problem::error)?;
        sandbox.compiler.clone_from(&request.compiler);
        sandbox.total_memory.resize(&limits);
        let mut warnings = Vec::new();
        warnings.extend(project.has_relative_cache.then(|| Problem::warning(Cause::RelativeCache)));
        if let Some(folder) = &project.cache {
            warnings.extend(sandbox.open_cache(folder.clone()).err().map(Problem::warning));
        }
        Ok(Self {
            sandbox: Arc::new(sandbox),
            upstreams: Upstreams::new(clients.clone()),
            slots: Slots::new(limits.concurrency, limits.queue),
            clients,
            warnings,
        })
    }
}

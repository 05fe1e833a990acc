//! Keeps each MCP server connected, retrying with backoff, for as long as its `Upstream` lives.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::TaskTracker;

use super::{DownReason, ListDefect, ServerStatus, Target, ToolList, connection::Connection};
use crate::{
    tool::{CancellationToken, names::shorten},
    web::Clients,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_REASON: usize = 2 << 10;

/// The MCP servers of one host.
pub struct Upstreams {
    servers: Mutex<Vec<Weak<Upstream>>>,
    clients: Arc<Clients>,
    /// Notifies when any server comes up, goes down or changes its tools.
    pub changes: watch::Sender<()>,
}

/// One MCP server. Dropping it ends the server's process or session.
pub struct Upstream {
    pub(super) target: Arc<Target>,
    supervisor: Supervisor,
    task: OnceLock<TaskTracker>,
}

#[derive(Clone)]
struct Supervisor {
    clients: Arc<Clients>,
    state: watch::Sender<UpstreamState>,
    changes: watch::Sender<()>,
    stop: CancellationToken,
}

#[derive(Clone, Default)]
struct UpstreamState {
    /// `None` while it is connecting.
    connection: Option<Result<Arc<Connection>, DownReason>>,
    /// The list is kept through a restart, so that clients do not lose the tools for a moment.
    tools: Option<Arc<ToolList>>,
}

impl Upstreams {
    pub fn new(clients: Arc<Clients>) -> Self {
        Self { servers: Mutex::default(), clients, changes: watch::Sender::default() }
    }

    /// The running server for `target`, or else a new one that has not been started.
    pub fn server(&self, target: Target) -> Arc<Upstream> {
        let mut servers = self.servers.lock();
        servers.retain(|server| server.strong_count() > 0);
        let running = servers.iter().filter_map(Weak::upgrade).find(|it| *it.target == target);
        running.unwrap_or_else(|| {
            let supervisor = Supervisor {
                clients: self.clients.clone(),
                state: watch::Sender::default(),
                changes: self.changes.clone(),
                stop: CancellationToken::new(),
            };
            let server =
                Arc::new(Upstream { target: Arc::new(target), supervisor, task: OnceLock::new() });
            servers.push(Arc::downgrade(&server));
            server
        })
    }
}

impl Upstream {
    pub fn name(&self) -> &str {
        &self.target.name
    }

    /// Starts the server, unless it has been started.
    pub fn start(&self) {
        self.task.get_or_init(|| {
            let task = TaskTracker::new();
            task.spawn(self.supervisor.clone().run(self.target.clone()));
            task.close();
            task
        });
    }

    /// Waits until the server has listed its tools, or has failed to.
    pub async fn first_answer(&self) {
        let has_answered =
            |state: &UpstreamState| state.tools.is_some() || state.connection.is_some();
        _ = self.supervisor.state.subscribe().wait_for(has_answered).await;
    }

    /// Ends the server, and waits until it has ended.
    pub async fn stop(&self) {
        self.supervisor.stop.cancel();
        if let Some(task) = self.task.get() {
            task.wait().await;
        }
    }

    /// The server's status, and the tools that it last listed.
    pub fn status(&self) -> (ServerStatus, Option<Arc<ToolList>>) {
        let UpstreamState { connection, tools } = self.supervisor.state.borrow().clone();
        let status = match connection {
            None => ServerStatus::Connecting,
            Some(Ok(_)) => ServerStatus::Up,
            Some(Err(reason)) => ServerStatus::Down(reason),
        };
        (status, tools)
    }

    /// The connection, once any restart is over, or why there is none.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, DownReason> {
        let is_settled = |state: &UpstreamState| match &state.connection {
            Some(Ok(connection)) => !connection.is_closed(),
            other => other.is_some(),
        };
        let mut state = self.supervisor.state.subscribe();
        let settled = timeout(CONNECT_TIMEOUT, state.wait_for(is_settled)).await;
        let connection = settled.ok().and_then(|state| state.ok()?.connection.clone());
        connection.unwrap_or(Err(DownReason::KeepsCrashing))
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.supervisor.stop.cancel();
    }
}

impl Supervisor {
    async fn run(self, target: Arc<Target>) {
        self.stop.run_until_cancelled(self.keep_connecting(&target)).await;
        if let Some(Ok(connection)) = self.set_connection(Some(Err(DownReason::Stopped))) {
            connection.close().await;
        }
    }

    async fn keep_connecting(&self, target: &Target) {
        let mut backoff = MIN_BACKOFF;
        loop {
            match self.connect(target).await {
                Ok(connection) => {
                    let since = Instant::now();
                    while connection.tools_changed().await
                        && with_timeout(self.fetch_tools(target, &connection)).await.is_ok()
                    {
                        sleep(MIN_BACKOFF).await;
                    }
                    self.set_connection(None);
                    backoff = if since.elapsed() > MAX_BACKOFF { MIN_BACKOFF } else { backoff };
                }
                Err(mut reason) => {
                    reason
                        .outside_text()
                        .into_iter()
                        .for_each(|text| redact_and_shorten(target, text));
                    let was_down = matches!(self.set_connection(Some(Err(reason))), Some(Err(_)));
                    self.changes.send_if_modified(|()| !was_down);
                }
            }
            sleep(backoff).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
        }
    }

    async fn connect(&self, target: &Target) -> Result<Arc<Connection>, DownReason> {
        target.may_start().await?;
        let connected = async {
            let connection = Arc::new(Connection::open(target, &self.clients).await?);
            self.fetch_tools(target, &connection).await.map(|()| connection)
        };
        with_timeout(connected).await
    }

    async fn fetch_tools(
        &self,
        target: &Target,
        connection: &Arc<Connection>,
    ) -> Result<(), DownReason> {
        let mut list = connection.tools().await?;
        let texts = list.defects.iter_mut().filter_map(ListDefect::outside_text);
        texts.for_each(|text| redact_and_shorten(target, text));
        let (connection, tools) = (Some(Ok(connection.clone())), Some(Arc::new(list)));
        self.state.send_replace(UpstreamState { connection, tools });
        self.changes.send_replace(());
        Ok(())
    }

    /// Returns the value that it replaces.
    fn set_connection(
        &self,
        mut connection: Option<Result<Arc<Connection>, DownReason>>,
    ) -> Option<Result<Arc<Connection>, DownReason>> {
        self.state.send_modify(|state| std::mem::swap(&mut state.connection, &mut connection));
        connection
    }
}

/// Removes the server's secrets from text that it wrote, and bounds the length.
fn redact_and_shorten(target: &Target, text: &mut String) {
    *text = shorten(target.redact(text), MAX_REASON);
}

async fn with_timeout<T>(
    work: impl Future<Output = Result<T, DownReason>>,
) -> Result<T, DownReason> {
    timeout(CONNECT_TIMEOUT, work).await.unwrap_or(Err(DownReason::NoAnswer(CONNECT_TIMEOUT)))
}

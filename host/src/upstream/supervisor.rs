//! Keeps one server connected for as long as anything holds it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{Target, connection::Connection};
use crate::{
    tool::{CancellationToken, Definition, names::shorten},
    web::Clients,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_REASON: usize = 2 << 10;

pub struct Server {
    pub(super) target: Arc<Target>,
    supervisor: Supervisor,
    task: OnceLock<tokio_util::task::TaskTracker>,
}

#[derive(Clone)]
struct Supervisor {
    clients: Arc<Clients>,
    status: watch::Sender<Status>,
    news: watch::Sender<()>,
    stop: CancellationToken,
}

#[derive(Clone, Default)]
struct Status {
    link: Link,
    /// They stay through a restart, so that clients do not lose them for a moment.
    tools: Option<Arc<[Definition]>>,
}

#[derive(Clone, Default)]
enum Link {
    #[default]
    Connecting,
    Up(Arc<Connection>),
    Down(String),
}

impl Server {
    pub(super) fn new(target: Target, clients: Arc<Clients>, news: watch::Sender<()>) -> Self {
        let supervisor = Supervisor {
            clients,
            status: watch::Sender::default(),
            news,
            stop: CancellationToken::new(),
        };
        Self { target: Arc::new(target), supervisor, task: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.target.name
    }

    /// Starts it, unless it has been started.
    pub fn start(&self) {
        self.task.get_or_init(|| {
            let task = tokio_util::task::TaskTracker::new();
            task.spawn(self.supervisor.clone().run(self.target.clone()));
            task.close();
            task
        });
    }

    /// Waits until it has given its tools, or has failed to.
    pub async fn first_answer(&self) {
        let has_answered =
            |status: &Status| status.tools.is_some() || matches!(status.link, Link::Down(_));
        _ = self.supervisor.status.subscribe().wait_for(has_answered).await;
    }

    /// Ends it, and waits for that.
    pub async fn stop(&self) {
        self.supervisor.stop.cancel();
        if let Some(task) = self.task.get() {
            task.wait().await;
        }
    }

    /// Why it is down, if it is.
    pub fn trouble(&self) -> Option<String> {
        match &self.supervisor.status.borrow().link {
            Link::Down(reason) => Some(reason.clone()),
            _ => None,
        }
    }

    pub(super) fn definitions(&self) -> Option<Arc<[Definition]>> {
        self.supervisor.status.borrow().tools.clone()
    }

    /// The connection, once any restart is over, or why there is none.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, String> {
        let is_settled = |status: &Status| match &status.link {
            Link::Connecting => false,
            Link::Up(connection) => !connection.is_closed(),
            Link::Down(_) => true,
        };
        let mut status = self.supervisor.status.subscribe();
        match timeout(CONNECT_LIMIT, status.wait_for(is_settled))
            .await
            .ok()
            .and_then(Result::ok)
            .map(|status| status.link.clone())
        {
            Some(Link::Up(connection)) => Ok(connection),
            Some(Link::Down(reason)) => Err(reason),
            _ => Err("it keeps crashing".to_owned()),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.supervisor.stop.cancel();
    }
}

impl Supervisor {
    async fn run(self, target: Arc<Target>) {
        self.stop.run_until_cancelled(self.keep_connecting(&target)).await;
        let mut last = Link::Down("it has been stopped".to_owned());
        self.status.send_modify(|status| std::mem::swap(&mut status.link, &mut last));
        if let Link::Up(connection) = last {
            connection.close().await;
        }
    }

    async fn keep_connecting(&self, target: &Target) {
        let mut pause = FIRST_PAUSE;
        loop {
            let connected = async {
                let connection = Arc::new(Connection::open(target, &self.clients).await?);
                self.fetch_tools(&connection).await.map(|()| connection)
            };
            let checked = async {
                target.may_start().await?;
                in_time(connected).await
            };
            match checked.await {
                Ok(connection) => {
                    let since = Instant::now();
                    while connection.news().await.is_ok()
                        && in_time(self.fetch_tools(&connection)).await.is_ok()
                    {
                        sleep(FIRST_PAUSE).await;
                    }
                    self.status.send_modify(|status| status.link = Link::Connecting);
                    pause = if since.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
                }
                Err(reason) => {
                    let reason = shorten(target.redact(reason), MAX_REASON);
                    let is_news = !matches!(&self.status.borrow().link, Link::Down(_));
                    self.status.send_modify(|status| status.link = Link::Down(reason));
                    self.news.send_if_modified(|()| is_news);
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn fetch_tools(&self, connection: &Arc<Connection>) -> Result<(), String> {
        let tools = connection.tools().await?;
        self.status
            .send_replace(Status { link: Link::Up(connection.clone()), tools: Some(tools.into()) });
        self.news.send_replace(());
        Ok(())
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(CONNECT_LIMIT, work)
        .await
        .unwrap_or_else(|_| Err(format!("it did not answer within {} s", CONNECT_LIMIT.as_secs())))
}

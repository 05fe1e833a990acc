//! The runs under way on all the replicas that share a PostgreSQL.
//!
//! Each replica holds a lock for as long as its listening connection lives, and a run counts only
//! while its replica's lock is held. So one that is killed leaves nothing that has to time out.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::{
    Connection, Executor, PgConnection, PgPool, Postgres, Transaction,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::time::timeout;

use super::StoreError;
use crate::tool::CancellationToken;

/// It holds nothing that outlives a run, so it needs no migrations.
const SET_UP: &str = "
BEGIN;
SELECT pg_advisory_xact_lock(hashtext('toolcrib_runs'), 0);
CREATE UNLOGGED TABLE IF NOT EXISTS toolcrib_runs (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    thread TEXT,
    replica BIGINT NOT NULL,
    questions TEXT[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (owner, id)
);
DELETE FROM toolcrib_runs WHERE pg_try_advisory_xact_lock_shared(replica);
COMMIT";
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Frees the lock of a replica whose machine has gone without closing its connection.
const UNLESS_SILENT: &str = "SET idle_session_timeout = '20s'";
const CONNECTIONS: u32 = 5;
const RETRY: Duration = Duration::from_secs(1);

type StoreResult<T> = Result<T, StoreError>;
/// Carries out an order for a run on this replica. It is given the name of the run's owner.
type Deliver = Arc<dyn Fn(&str, &RunCommand) + Send + Sync>;

/// Connects at first use, and again whenever its connection has been lost.
pub struct Replicas {
    url: String,
    deliver: Deliver,
    link: tokio::sync::Mutex<Option<Arc<Replica>>>,
}

/// This replica, for as long as one connection lasts.
pub struct Replica {
    pool: PgPool,
    replica: i64,
    /// The owner of each of this replica's runs, by the run's id.
    owners: Mutex<HashMap<String, String>>,
    /// From then on, other replicas no longer count its runs, so they have to stop.
    pub lost: CancellationToken,
}

/// What a run's replica is told: the answer to a question, or with none, to cancel.
#[derive(Serialize, Deserialize)]
pub struct RunCommand {
    pub stream: String,
    pub answer: Option<(String, bool)>,
}

impl Replicas {
    pub fn new(url: String, deliver: Deliver) -> Self {
        Self { url, deliver, link: tokio::sync::Mutex::default() }
    }

    pub async fn link(&self) -> StoreResult<Arc<Replica>> {
        let mut link = self.link.lock().await;
        match link.as_ref().filter(|link| !link.lost.is_cancelled()) {
            Some(link) => Ok(link.clone()),
            None => Ok(link.insert(Replica::open(&self.url, self.deliver.clone()).await?).clone()),
        }
    }
}

impl Replica {
    async fn open(url: &str, deliver: Deliver) -> StoreResult<Arc<Self>> {
        // Not from a pool, which would keep trying and then report a timeout instead of the cause.
        let mut first = PgConnection::connect(url).await?;
        first.execute(SET_UP).await?;
        first.close().await?;

        let (mut listener, replica) = (PgListener::connect(url).await?, fastrand::i64(1 << 32..));
        listener.eager_reconnect(false);
        listener.execute(UNLESS_SILENT).await?;
        sqlx::query("SELECT pg_advisory_lock($1)").bind(replica).execute(&mut listener).await?;
        listener.listen(&format!("toolcrib_{replica}")).await?;
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).connect_lazy(url)?;
        let link = Arc::new(Self {
            pool,
            replica,
            owners: Mutex::default(),
            lost: CancellationToken::new(),
        });
        tokio::spawn(link.lost.clone().run_until_cancelled_owned(receive_commands(
            listener,
            Arc::downgrade(&link),
            deliver,
        )));
        Ok(link)
    }

    /// Enters a run, if `admits` takes the threads of its user's other runs.
    pub async fn enter<E>(
        &self,
        owner: &str,
        id: &str,
        thread: Option<&str>,
        admits: impl FnOnce(&[Option<String>]) -> Result<(), E>,
    ) -> StoreResult<Result<(), E>> {
        self.owners.lock().insert(id.to_owned(), owner.to_owned());
        let mut turn = self.turn_of(owner).await?;
        let verdict = admits(&threads_of(&mut turn, owner).await?);
        if verdict.is_ok() {
            sqlx::query(
                "INSERT INTO toolcrib_runs (owner, id, thread, replica) VALUES ($1, $2, $3, $4)",
            )
            .bind(owner)
            .bind(id)
            .bind(thread)
            .bind(self.replica)
            .execute(&mut *turn)
            .await?;
        }
        turn.commit().await?;
        Ok(verdict)
    }

    /// Takes a run out, and keeps trying for as long as it would still count.
    pub async fn leave(self: Arc<Self>, id: String) {
        let Some(owner) = self.owners.lock().remove(&id) else { return };
        let delete = async || {
            let mut turn = self.turn_of(&owner).await?;
            sqlx::query("DELETE FROM toolcrib_runs WHERE owner = $1 AND id = $2")
                .bind(&owner)
                .bind(&id)
                .execute(&mut *turn)
                .await?;
            turn.commit().await
        };
        while delete().await.is_err() && !self.lost.is_cancelled() {
            tokio::time::sleep(RETRY).await;
        }
    }

    /// One entry for each of the user's runs.
    pub async fn threads(&self, owner: &str) -> StoreResult<Vec<Option<String>>> {
        Ok(threads_of(&mut *self.pool.acquire().await?, owner).await?)
    }

    pub async fn set_question(
        &self,
        owner: &str,
        id: &str,
        question: &str,
        is_open: bool,
    ) -> StoreResult<()> {
        let update = "UPDATE toolcrib_runs
            SET questions = CASE WHEN $4 THEN array_append(questions, $3) ELSE array_remove(questions, $3) END
            WHERE owner = $1 AND id = $2";
        sqlx::query(update)
            .bind(owner)
            .bind(id)
            .bind(question)
            .bind(is_open)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Whether there is such a run, with any such question, to pass the order to.
    pub async fn pass(&self, owner: &str, order: &RunCommand) -> StoreResult<bool> {
        let notify = "UPDATE toolcrib_runs SET questions = array_remove(questions, $3)
            WHERE owner = $1 AND id = $2 AND ($3 IS NULL OR $3 = ANY (questions))
                AND NOT pg_try_advisory_xact_lock_shared(replica)
            RETURNING pg_notify('toolcrib_' || replica, $4)";
        let question = order.answer.as_ref().map(|(question, _)| question);
        let query = sqlx::query(notify).bind(owner).bind(&order.stream).bind(question);
        Ok(query.bind(serde_json::to_string(order)?).execute(&self.pool).await?.rows_affected() > 0)
    }

    /// A transaction during which no other replica adds or removes a run of this user's.
    async fn turn_of(&self, owner: &str) -> sqlx::Result<Transaction<'static, Postgres>> {
        let mut turn = self.pool.begin().await?;
        let lock = "SELECT pg_advisory_xact_lock(hashtext('toolcrib_runs'), hashtext($1))";
        sqlx::query(lock).bind(owner).execute(&mut *turn).await?;
        Ok(turn)
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.lost.cancel();
    }
}

async fn threads_of(
    connection: &mut PgConnection,
    owner: &str,
) -> sqlx::Result<Vec<Option<String>>> {
    let living = "SELECT thread FROM toolcrib_runs WHERE owner = $1 AND NOT pg_try_advisory_xact_lock_shared(replica)";
    sqlx::query_scalar(living).bind(owner).fetch_all(connection).await
}

async fn receive_commands(mut listener: PgListener, link: Weak<Replica>, deliver: Deliver) {
    loop {
        match timeout(HEARTBEAT, listener.try_recv()).await {
            Ok(Ok(Some(notice))) => {
                let Ok(order) = serde_json::from_str::<RunCommand>(notice.payload()) else {
                    continue;
                };
                let owner =
                    link.upgrade().and_then(|link| link.owners.lock().get(&order.stream).cloned());
                owner.inspect(|owner| deliver(owner, &order));
            }
            Ok(_) => break,
            Err(_) => {}
        }
        if !matches!(timeout(HEARTBEAT, listener.execute("SELECT 1")).await, Ok(Ok(_))) {
            break;
        }
    }
    tracing::error!("the connection to the database was lost, so the runs under way are cancelled");
    link.upgrade().inspect(|link| link.lost.cancel());
}

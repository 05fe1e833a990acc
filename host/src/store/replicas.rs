//! Tracks the active runs of all replicas that share a PostgreSQL database.
//!
//! Each replica holds an advisory lock on its LISTEN connection, and a run counts only while its
//! replica's lock is held. So a killed replica leaves nothing that has to time out.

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

/// The table holds only active runs, so it needs no migrations.
const SETUP_SQL: &str = "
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
const SET_IDLE_TIMEOUT: &str = "SET idle_session_timeout = '20s'";
const CONNECTIONS: u32 = 5;
const RETRY_DELAY: Duration = Duration::from_secs(1);

type StoreResult<T> = Result<T, StoreError>;
/// Applies a command to a run on this replica. The first argument is the run's owner.
type CommandHandler = Arc<dyn Fn(&str, &RunCommand) + Send + Sync>;

/// Connects at first use, and again whenever its connection has been lost.
pub struct Replicas {
    url: String,
    on_command: CommandHandler,
    current: tokio::sync::Mutex<Option<Arc<Replica>>>,
}

/// This replica's registration, valid until its LISTEN connection is lost.
pub struct Replica {
    pool: PgPool,
    replica_id: i64,
    /// The owner of each of this replica's runs, by the run's id.
    owners: Mutex<HashMap<String, String>>,
    /// Cancelled when the connection is lost. Other replicas then no longer count this replica's
    /// runs, so the runs must stop.
    pub lost: CancellationToken,
}

/// A command for the replica that has a run: answer an approval, or cancel if `answer` is `None`.
#[derive(Serialize, Deserialize)]
pub struct RunCommand {
    pub stream: String,
    pub answer: Option<(String, bool)>,
}

impl Replicas {
    pub fn new(url: String, on_command: CommandHandler) -> Self {
        Self { url, on_command, current: tokio::sync::Mutex::default() }
    }

    pub async fn connect(&self) -> StoreResult<Arc<Replica>> {
        let mut current = self.current.lock().await;
        match current.as_ref().filter(|replica| !replica.lost.is_cancelled()) {
            Some(replica) => Ok(replica.clone()),
            None => {
                Ok(current.insert(Replica::open(&self.url, self.on_command.clone()).await?).clone())
            }
        }
    }
}

impl Replica {
    async fn open(url: &str, on_command: CommandHandler) -> StoreResult<Arc<Self>> {
        // Connect directly: a pool would retry, and then report a timeout instead of the cause.
        let mut connection = PgConnection::connect(url).await?;
        connection.execute(SETUP_SQL).await?;
        connection.close().await?;

        let (mut listener, replica_id) =
            (PgListener::connect(url).await?, fastrand::i64(1 << 32..));
        listener.eager_reconnect(false);
        listener.execute(SET_IDLE_TIMEOUT).await?;
        sqlx::query("SELECT pg_advisory_lock($1)").bind(replica_id).execute(&mut listener).await?;
        listener.listen(&format!("toolcrib_{replica_id}")).await?;
        let pool = PgPoolOptions::new().max_connections(CONNECTIONS).connect_lazy(url)?;
        let replica = Arc::new(Self {
            pool,
            replica_id,
            owners: Mutex::default(),
            lost: CancellationToken::new(),
        });
        tokio::spawn(replica.lost.clone().run_until_cancelled_owned(receive_commands(
            listener,
            Arc::downgrade(&replica),
            on_command,
        )));
        Ok(replica)
    }

    /// Registers a run, if `admit` accepts the threads of the owner's other runs.
    pub async fn add_run<E>(
        &self,
        owner: &str,
        id: &str,
        thread: Option<&str>,
        admit: impl FnOnce(&[Option<String>]) -> Result<(), E>,
    ) -> StoreResult<Result<(), E>> {
        self.owners.lock().insert(id.to_owned(), owner.to_owned());
        let mut transaction = self.lock_owner(owner).await?;
        let verdict = admit(&threads_of(&mut transaction, owner).await?);
        if verdict.is_ok() {
            sqlx::query(
                "INSERT INTO toolcrib_runs (owner, id, thread, replica) VALUES ($1, $2, $3, $4)",
            )
            .bind(owner)
            .bind(id)
            .bind(thread)
            .bind(self.replica_id)
            .execute(&mut *transaction)
            .await?;
        }
        transaction.commit().await?;
        Ok(verdict)
    }

    /// Unregisters a run. Retries until that works or the replica's connection is lost.
    pub async fn remove_run(self: Arc<Self>, id: String) {
        let Some(owner) = self.owners.lock().remove(&id) else { return };
        let delete = async || {
            let mut transaction = self.lock_owner(&owner).await?;
            sqlx::query("DELETE FROM toolcrib_runs WHERE owner = $1 AND id = $2")
                .bind(&owner)
                .bind(&id)
                .execute(&mut *transaction)
                .await?;
            transaction.commit().await
        };
        while delete().await.is_err() && !self.lost.is_cancelled() {
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// For each of the user's runs, its thread if it has one.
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

    /// Sends a command to the run's replica. Returns `false` if the run, or the question that the
    /// command answers, does not exist.
    pub async fn send_command(&self, owner: &str, command: &RunCommand) -> StoreResult<bool> {
        let notify = "UPDATE toolcrib_runs SET questions = array_remove(questions, $3)
            WHERE owner = $1 AND id = $2 AND ($3 IS NULL OR $3 = ANY (questions))
                AND NOT pg_try_advisory_xact_lock_shared(replica)
            RETURNING pg_notify('toolcrib_' || replica, $4)";
        let question = command.answer.as_ref().map(|(question, _)| question);
        let query = sqlx::query(notify).bind(owner).bind(&command.stream).bind(question);
        Ok(query.bind(serde_json::to_string(command)?).execute(&self.pool).await?.rows_affected()
            > 0)
    }

    /// A transaction during which no other replica adds or removes a run of this user's.
    async fn lock_owner(&self, owner: &str) -> sqlx::Result<Transaction<'static, Postgres>> {
        let mut transaction = self.pool.begin().await?;
        let lock = "SELECT pg_advisory_xact_lock(hashtext('toolcrib_runs'), hashtext($1))";
        sqlx::query(lock).bind(owner).execute(&mut *transaction).await?;
        Ok(transaction)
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
    let select = "SELECT thread FROM toolcrib_runs WHERE owner = $1 AND NOT pg_try_advisory_xact_lock_shared(replica)";
    sqlx::query_scalar(select).bind(owner).fetch_all(connection).await
}

async fn receive_commands(
    mut listener: PgListener,
    replica: Weak<Replica>,
    on_command: CommandHandler,
) {
    loop {
        match timeout(HEARTBEAT, listener.try_recv()).await {
            Ok(Ok(Some(notification))) => {
                let Ok(command) = serde_json::from_str::<RunCommand>(notification.payload()) else {
                    continue;
                };
                let owner = replica
                    .upgrade()
                    .and_then(|replica| replica.owners.lock().get(&command.stream).cloned());
                owner.inspect(|owner| on_command(owner, &command));
            }
            Ok(_) => break,
            Err(_) => {}
        }
        if !matches!(timeout(HEARTBEAT, listener.execute("SELECT 1")).await, Ok(Ok(_))) {
            break;
        }
    }
    tracing::error!("the connection to the database was lost, so the runs under way are cancelled");
    replica.upgrade().inspect(|replica| replica.lost.cancel());
}

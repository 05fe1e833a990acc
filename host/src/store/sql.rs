//! Threads in SQLite or PostgreSQL, with one set of queries.

use std::{fs::File, io, path::Path};

use async_trait::async_trait;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::{
    AnyConnection, AnyPool, Connection, Executor, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{Migration, MigrationType, Migrator},
};
use tokio::sync::OnceCell;

use super::{
    Message, Store, StoreError, Thread, ThreadLock, ThreadPage, lock_file::LockFile,
    stored::read_message,
};
use crate::{files, project::Database};

/// A migration's version is its position, from 1. Never edit a migration: append a new one.
const MIGRATIONS: [&str; 1] = ["
CREATE TABLE toolcrib_threads (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    agent TEXT,
    title TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    length BIGINT NOT NULL
);
CREATE INDEX toolcrib_threads_by_owner ON toolcrib_threads (owner, updated_at, id);
CREATE TABLE toolcrib_messages (
    thread_id TEXT NOT NULL REFERENCES toolcrib_threads ON DELETE CASCADE,
    position BIGINT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (thread_id, position)
);
"];
/// Up to 512 messages from position `$3` on, as far as they begin within a megabyte. Each comes
/// with the number of messages that follow it.
const PAGE: &str = "
SELECT message, length - position - 1 FROM toolcrib_messages JOIN toolcrib_threads ON id = thread_id
WHERE id = $1 AND owner = $2 AND position >= $3 AND position <= (
    SELECT MAX(position) FROM (
        SELECT position, SUM(size) OVER (ORDER BY position) - size AS earlier FROM (
            SELECT position, octet_length(message) AS size FROM toolcrib_messages
            WHERE thread_id = $1 AND position >= $3 ORDER BY position LIMIT 512
        ) AS sizes
    ) AS sums WHERE earlier < 1048576
) ORDER BY position";
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 3000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
const POSTGRES_CONNECTIONS: u32 = 10;

type Row = (String, Option<String>, String, i64, i64);

/// A [`Store`] that connects and migrates on first use. If that fails, the next use tries again.
pub struct SqlStore {
    database: Database,
    pool: OnceCell<AnyPool>,
}

impl SqlStore {
    /// A store in this database.
    pub fn new(database: Database) -> Self {
        Self { database, pool: OnceCell::new() }
    }

    async fn pool(&self) -> Result<&AnyPool, StoreError> {
        // Spawned, so that a cancelled request cannot leave a migration half done and locked.
        let open = async || {
            tokio::spawn(open(self.database.clone()))
                .await
                .map_err(|error| StoreError(error.into()))?
        };
        self.pool.get_or_try_init(open).await
    }
}

async fn open(database: Database) -> Result<AnyPool, StoreError> {
    sqlx::any::install_default_drivers();
    let (url, settings, pool) = match database {
        Database::Postgres(url) => {
            (url, "", AnyPoolOptions::new().max_connections(POSTGRES_CONNECTIONS))
        }
        Database::Sqlite(file) => {
            create_privately(&file).map_err(|error| {
                StoreError(format!("cannot open {}: {error}", file.display()).into())
            })?;
            let file = utf8_percent_encode(&file.to_string_lossy(), NON_ALPHANUMERIC).to_string();
            // SQLite allows one writer. Queueing for one connection is fairer than its busy
            // retries.
            let pool = AnyPoolOptions::new().max_connections(1).test_before_acquire(false);
            let pool = pool.after_connect(|connection, _| {
                Box::pin(async { connection.execute(SQLITE_SETTINGS).await.map(drop) })
            });
            (format!("sqlite:{file}"), SQLITE_SETTINGS, pool)
        }
    };
    // Connect directly: the pool would retry, and then report a timeout instead of the cause.
    let mut connection = AnyConnection::connect(&url).await?;
    connection.execute(settings).await?;
    connection.close().await?;
    let migration = |(sql, version): (&'static str, i64)| {
        Migration::new(version, "".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    let mut migrator =
        Migrator::with_migrations(MIGRATIONS.into_iter().zip(1..).map(migration).collect());
    migrator.dangerous_set_table_name("toolcrib_migrations");
    let pool = pool.connect_lazy(&url)?;
    migrator.run(&pool).await.map_err(|error| StoreError(format!("cannot bring the database up to date; a later Toolcrib may have written it: {error}").into()))?;
    Ok(pool)
}

fn create_privately(file: &Path) -> io::Result<()> {
    if let Some(folder) = file.parent().filter(|folder| !folder.exists()) {
        files::create_private_folder(folder)?;
    }
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Never open an existing file: closing it would drop the POSIX locks that SQLite holds on it.
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn create(
        &self,
        owner: &str,
        thread: &Thread,
        messages: &[Message],
    ) -> Result<(), StoreError> {
        let mut transaction = self.pool().await?.begin().await?;
        sqlx::query("INSERT INTO toolcrib_threads (id, owner, agent, title, created_at, updated_at, length) VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(&thread.id).bind(owner).bind(thread.agent.clone()).bind(&thread.title).bind(thread.created_at).bind(thread.updated_at).bind(messages.len() as i64)
            .execute(&mut *transaction).await?;
        insert(&mut transaction, &thread.id, 0, messages).await?;
        Ok(transaction.commit().await?)
    }

    async fn append(
        &self,
        owner: &str,
        id: &str,
        messages: &[Message],
        now: i64,
    ) -> Result<bool, StoreError> {
        let mut transaction = self.pool().await?.begin().await?;
        // This locks the thread's row, so that concurrent writers get distinct positions.
        let start = sqlx::query_scalar("UPDATE toolcrib_threads SET length = length + $1, updated_at = $2 WHERE id = $3 AND owner = $4 RETURNING length - $1")
            .bind(messages.len() as i64).bind(now).bind(id).bind(owner)
            .fetch_all(&mut *transaction).await?;
        let [start] = start[..] else { return Ok(false) };
        insert(&mut transaction, id, start, messages).await?;
        transaction.commit().await?;
        Ok(true)
    }

    async fn get(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(Thread, Vec<Message>)>, StoreError> {
        let mut messages = Vec::new();
        while let Some(mut page) = self.page(owner, id, messages.len()).await? {
            messages.append(&mut page.messages);
            if page.is_last {
                return Ok(Some((page.thread, messages)));
            }
        }
        Ok(None)
    }

    async fn page(
        &self,
        owner: &str,
        id: &str,
        start: usize,
    ) -> Result<Option<ThreadPage>, StoreError> {
        let mut connection = self.pool().await?.acquire().await?;
        // Read the messages first, so that a thread deleted meanwhile is missing rather than empty.
        let texts: Vec<(String, i64)> = sqlx::query_as(PAGE)
            .bind(id)
            .bind(owner)
            .bind(start as i64)
            .fetch_all(&mut *connection)
            .await?;
        let row = sqlx::query_as("SELECT id, agent, title, created_at, updated_at FROM toolcrib_threads WHERE id = $1 AND owner = $2")
            .bind(id).bind(owner).fetch_optional(&mut *connection).await?;
        drop(connection);
        let is_last = texts.last().is_none_or(|(_, following)| *following <= 0);
        let messages =
            texts.iter().map(|(text, _)| read_message(text)).collect::<Result<_, _>>()?;
        Ok(row.map(|row| ThreadPage { thread: thread(row), messages, is_last }))
    }

    async fn list(&self, owner: &str, offset: u32, limit: u32) -> Result<Vec<Thread>, StoreError> {
        let rows = sqlx::query_as("SELECT id, agent, title, created_at, updated_at FROM toolcrib_threads WHERE owner = $1 ORDER BY updated_at DESC, id DESC LIMIT $2 OFFSET $3")
            .bind(owner).bind(i64::from(limit)).bind(i64::from(offset))
            .fetch_all(self.pool().await?).await?;
        Ok(rows.into_iter().map(thread).collect())
    }

    async fn delete(&self, owner: &str, id: &str) -> Result<bool, StoreError> {
        let deleted = sqlx::query("DELETE FROM toolcrib_threads WHERE id = $1 AND owner = $2")
            .bind(id)
            .bind(owner)
            .execute(self.pool().await?)
            .await?;
        Ok(deleted.rows_affected() > 0)
    }

    async fn try_lock(&self, owner: &str, id: &str) -> Result<Option<ThreadLock>, StoreError> {
        // With PostgreSQL, the `toolcrib_runs` table already allows only one run per thread.
        let Database::Sqlite(file) = &self.database else { return Ok(Some(ThreadLock::new(()))) };
        // The first use creates the file.
        self.pool().await?;
        let lock = LockFile::try_lock(file, owner, id).map_err(|error| {
            StoreError(format!("cannot lock a thread in {}.locks: {error}", file.display()).into())
        })?;
        Ok(lock.map(ThreadLock::new))
    }
}

async fn insert(
    connection: &mut AnyConnection,
    thread: &str,
    start: i64,
    messages: &[Message],
) -> Result<(), StoreError> {
    for (message, position) in messages.iter().zip(start..) {
        sqlx::query(
            "INSERT INTO toolcrib_messages (thread_id, position, message) VALUES ($1, $2, $3)",
        )
        .bind(thread)
        .bind(position)
        .bind(serde_json::to_string(message)?)
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

fn thread((id, agent, title, created_at, updated_at): Row) -> Thread {
    Thread { id, agent, title, created_at, updated_at }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self(error.into())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self(error.into())
    }
}

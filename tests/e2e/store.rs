//! The store of threads. `TOOLCRIB_TEST_DATABASE` names a PostgreSQL to test in place of SQLite.

use std::sync::Arc;

use serde_json::{Value, json};
use toolcrib::{
    agent::{
        Message,
        threads::{SqlStore, Store, Thread},
    },
    registry::Database,
};

use crate::support::{Project, assert_says};

pub fn database(project: &Project) -> Database {
    let url = std::env::var("TOOLCRIB_TEST_DATABASE");
    url.map_or_else(
        |_| Database::Sqlite(project.root().join("a?b/threads #1.db")),
        Database::Postgres,
    )
}

/// A name that no other test or run has, since a PostgreSQL is shared.
pub fn unique(name: &str) -> String {
    format!("{name}_{:x}", fastrand::u64(..))
}

fn thread(at: i64) -> Thread {
    Thread {
        id: unique("thread"),
        agent: None,
        title: "it's é".into(),
        created_at: at,
        updated_at: at,
    }
}

fn said(text: impl ToString) -> Message {
    Message::User { content: text.to_string() }
}

/// Every kind of message, as the first format stored it.
fn first_format() -> Value {
    json!([
        {"role": "user", "content": "a\u{0}b 😀 '); DROP TABLE toolcrib_threads; --"},
        {"role": "assistant", "content": "", "toolCalls": [{"id": "1", "name": "a__b", "arguments": {"n": 18446744073709551615_u64}}]},
        {"role": "tool", "toolCallId": "1", "content": "x".repeat(100_000), "isError": true},
        {"role": "assistant", "content": "Done."},
    ])
}

#[tokio::test]
async fn a_thread_comes_back_whole_and_only_to_its_owner() {
    let project = Project::with(&[]);
    let (store, ada, bo) = (SqlStore::new(database(&project)), unique("ada"), unique("bo"));
    let messages: Vec<Message> = serde_json::from_value(first_format()).unwrap();
    let (old, new) = (thread(1), Thread { agent: Some("p:a".into()), ..thread(2) });
    for thread in [&old, &new] {
        store.create(&ada, thread, &messages[..1]).await.unwrap();
    }
    assert_eq!(store.list(&ada, 0, 10).await.unwrap(), [new.clone(), old.clone()]);
    assert!(store.append(&ada, &old.id, &messages[1..], 3).await.unwrap());
    assert_eq!(store.list(&ada, 1, 1).await.unwrap(), [new]);

    assert!(store.create(&bo, &old, &[said("taken")]).await.is_err());
    assert!(!store.append(&bo, &old.id, &[said("more")], 4).await.unwrap());
    assert!(!store.delete(&bo, &old.id).await.unwrap());
    assert!(
        store.get(&bo, &old.id).await.unwrap().is_none()
            && store.list(&bo, 0, 10).await.unwrap().is_empty()
    );

    let (found, kept) =
        SqlStore::new(database(&project)).get(&ada, &old.id).await.unwrap().unwrap();
    assert_eq!((found.updated_at, json!(kept)), (3, first_format()));
    assert!(store.delete(&ada, &old.id).await.unwrap());
    store.create(&ada, &old, &[said("anew")]).await.unwrap();
    assert_eq!(store.get(&ada, &old.id).await.unwrap().unwrap().1, [said("anew")]);
}

#[tokio::test]
async fn steps_that_are_written_at_once_stay_together() {
    let project = Project::with(&[]);
    let (thread, stores) = (thread(1), [0, 1].map(|_| Arc::new(SqlStore::new(database(&project)))));
    stores[0].create("ada", &thread, &[]).await.unwrap();
    let write = |step: usize| {
        let (store, id) = (stores[step % 2].clone(), thread.id.clone());
        async move { store.append("ada", &id, &[said(step), said(step)], 2).await.unwrap() }
    };
    (0..20).map(write).collect::<tokio::task::JoinSet<_>>().join_all().await;
    let (_, messages) = stores[1].get("ada", &thread.id).await.unwrap().unwrap();
    assert_eq!(messages.chunks(2).filter(|pair| pair[0] == pair[1]).count(), 20);
}

#[tokio::test]
async fn a_file_that_is_no_store_or_a_later_one_is_left_alone() {
    let project = Project::with(&[]);
    let open = |name: &str| SqlStore::new(Database::Sqlite(project.root().join(name)));
    project.write("notes.db", "my notes, and no database at all");
    assert_says(open("notes.db").list("", 0, 1).await.unwrap_err(), &["not a database"]);
    assert!(
        std::fs::read_to_string(project.root().join("notes.db")).unwrap().starts_with("my notes")
    );

    open("later.db").list("", 0, 1).await.unwrap();
    let pool = sqlx::SqlitePool::connect_with(
        sqlx::sqlite::SqliteConnectOptions::new().filename(project.root().join("later.db")),
    );
    sqlx::query("UPDATE toolcrib_migrations SET version = 99")
        .execute(&pool.await.unwrap())
        .await
        .unwrap();
    assert_says(open("later.db").list("", 0, 1).await.unwrap_err(), &["a later Toolcrib"]);
}

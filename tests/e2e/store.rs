//! The store of threads. `TOOLCRIB_TEST_DATABASE` names a PostgreSQL to test in place of SQLite.

use std::sync::Arc;

use serde_json::{Value, json};
use toolcrib::agent::{
    Message,
    threads::{Database, SqlStore, Store, Thread},
};

use crate::support::{Project, assert_says, guests::repository, served::Served};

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

/// A file that the first release wrote.
pub fn stored_by_v1(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/stored/v1").join(name)).unwrap()
}

/// An object with `levels` levels of nesting.
pub fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| Value::from_iter([("a", inner)]))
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

#[tokio::test]
async fn the_first_releases_database_opens_whole() {
    let project = Project::with(&[]);
    project.write("old.db", stored_by_v1("threads.db")).config("http.database = 'old.db'");
    let served = Served::start(&project, &["--no-auth", "--config", "toolcrib.toml"]);
    let expected: Value = serde_json::from_slice(&stored_by_v1("thread.json")).unwrap();
    let path = format!("/threads/{}", expected["id"].as_str().unwrap());
    assert_eq!(served.stranger().json(&path).await, expected);
}

/// The store writes these rows just as the first release did, which could not read them.
#[tokio::test]
async fn arguments_of_any_depth_come_back() {
    let project = Project::with(&[]);
    let store = SqlStore::new(database(&project));
    let with = |arguments: Value| {
        let mut message: Message = serde_json::from_value(first_format()[1].take()).unwrap();
        let Message::Assistant { tool_calls, .. } = &mut message else { panic!("not a reply") };
        tool_calls[0].arguments = arguments;
        message
    };
    for (levels, expected) in [
        (124, nested(124)),
        (125, nested(125)),
        (127, nested(127)),
        (200, nested(200).to_string().into()),
    ] {
        let thread = thread(1);
        store.create("ada", &thread, &[said("go"), with(nested(levels))]).await.unwrap();
        let (_, messages) = store.get("ada", &thread.id).await.unwrap().unwrap();
        assert_eq!(messages, [said("go"), with(expected)], "{levels}");
    }
}

#[tokio::test]
#[cfg(unix)]
async fn a_thread_has_one_lock_by_any_path_to_its_file() {
    let project = Project::with(&[]);
    let open = |name: &str| SqlStore::new(Database::Sqlite(project.root().join(name)));
    let (first, second) = (open("threads.db"), open("link.db"));
    let held = first.try_lock("ada", "one").await.unwrap().unwrap();
    std::os::unix::fs::symlink("threads.db", project.root().join("link.db")).unwrap();
    for (owner, id, is_free) in [("ada", "one", false), ("ada", "two", true), ("bo", "one", true)] {
        assert_eq!(second.try_lock(owner, id).await.unwrap().is_some(), is_free, "{owner} {id}");
    }
    drop(held);
    assert!(second.try_lock("ada", "one").await.unwrap().is_some());
    assert_eq!(std::fs::read_dir(project.root().join("threads.db.locks")).unwrap().count(), 0);
}

//! The sample plugins in the real sandbox, and the examples that use them.

use std::{fs, process::Command};

use crate::support::{
    Project, Run, assert_says,
    guests::{repository, samples, shared_cache},
};

fn call(arguments: &[&str]) -> Run {
    Run::of(Project::with(&[]).command(&["call", "--dir"]).arg(samples()).args(arguments), "")
}

#[test]
fn the_samples_do_their_jobs() {
    for (arguments, expected) in [
        (
            &["text.stats", "text=two words"][..],
            "{\"lines\":1,\"words\":2,\"characters\":9,\"bytes\":9}\n",
        ),
        (&["text.replace", "text=a1 b2", r"pattern=(\w)(\d)", "replacement=$2$1"], "1a 2b\n"),
        (&["text.diff", "old=a\n", "new=b\n"], "--- old\n+++ new\n@@ -1 +1 @@\n-a\n+b\n"),
        (&["json.query", r#"json=[{"n": 1}, {"n": 2}]"#, "filter=map(.n) | add"], "3\n"),
    ] {
        assert_eq!(call(arguments).ok().stdout, expected);
    }
}

#[test]
fn each_runaway_meets_its_limit() {
    for (arguments, kind) in [
        (&["runaway.spin", "--fuel", "1000000"][..], "out-of-fuel"),
        (&["runaway.sleep", "--timeout", "50ms"], "timeout"),
        (&["runaway.hoard"], "out-of-memory"),
        (&["runaway.flood"], "output-too-large"),
        (&["runaway.recurse"], "trap"),
        (&["runaway.panic"], "trap"),
    ] {
        assert_eq!(
            call(&[arguments, &["--json"]].concat()).ends(1, &[]).json()["error"]["kind"],
            kind
        );
    }
}

#[test]
#[cfg(unix)]
fn the_demo_runs() {
    let project = Project::with(&[]);
    samples();
    let mut demo = Command::new(repository().join("demo"));
    demo.env("TOOLCRIB", crate::support::guests::TOOLCRIB)
        .env("PLUGINS", project.root())
        .env("TOOLCRIB_CACHE", shared_cache());
    demo.env("XDG_STATE_HOME", project.home());
    let run = Run::of(&mut demo, "").ends(0, &["`runaway.spin` was stopped at its time limit"]);
    assert_says(run.stdout, &["json.query", "\"words\":"]);
    assert!(fs::exists(project.root().join("text.wasm")).unwrap());
}

#[path = "../../host/examples/embed.rs"]
#[expect(dead_code, reason = "its `main` is for `cargo run`")]
mod embed;

#[tokio::test]
async fn the_embedding_example_runs() {
    let builder = crate::support::builder("");
    let lines = embed::run(builder, samples()).await.unwrap();
    assert_eq!(lines[..2], ["5 words", "out-of-fuel"]);
}

#[tokio::test]
async fn the_folder_samples_parts_lead_to_each_other() {
    let host = crate::support::builder("").plugin(samples().join("release")).load().await.unwrap();
    let snapshot = host.snapshot();
    assert!(snapshot.warnings.is_empty(), "{:?}", snapshot.warnings);
    let named =
        |text: &str| text.split('`').find(|word| word.starts_with("release")).unwrap().to_owned();
    let skill = snapshot.skill(&named(&snapshot.command("notes").unwrap().body)).unwrap();
    let agent = snapshot.agent(&named(&skill.body)).unwrap();
    let arguments = serde_json::json!({"version": "1.0.0", "commits": ["feat: more"]});
    assert_says(
        host.call(&named(&agent.instructions), arguments).await.unwrap().text(),
        &[r#""version":"1.1.0""#],
    );
    assert!(!samples().join("release/src").exists());
}

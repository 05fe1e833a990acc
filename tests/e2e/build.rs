//! `toolcrib new` and `toolcrib build`, as far as Rust alone can take them.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{
    Process, Project, Run, assert_says, eventually,
    guests::{TOOLCRIB, repository, samples, scratch, shared_cache},
};

/// A project whose folder `name` is a new Rust plugin.
fn started(name: &str) -> Project {
    samples();
    let project = Project::with(&[]);
    project.run(&["new", name]).ends(0, &[&format!("toolcrib call {name}.greet")]);
    project.write(format!("{name}/Cargo.lock"), fs::read(repository().join("Cargo.lock")).unwrap());
    project
}

fn build(project: &Project, arguments: &[&str]) -> Command {
    // Cargo needs the real home folder.
    let mut command = Command::new(TOOLCRIB);
    command.arg("build").args(arguments).current_dir(project.root());
    command
        .env("TOOLCRIB_CACHE", shared_cache())
        .env("XDG_DATA_HOME", project.home().join(".local/share"))
        .env("CARGO_TARGET_DIR", scratch().parent().unwrap());
    command
}

fn edit(project: &Project, path: &str, old: &str, new: &str) {
    let text = fs::read_to_string(project.root().join(path)).unwrap();
    assert!(text.contains(old));
    project.write(path, text.replacen(old, new, 1));
}

#[test]
fn a_plugin_may_take_the_sdk_from_a_checkout_and_a_failed_build_leaves_it() {
    let project = started("hello");
    let sdk = json!(repository().join("guest-sdk")).to_string();
    edit(&project, "hello/Cargo.toml", r#"".toolcrib/rust""#, &sdk);
    let run = || Run::of(&mut build(&project, &["hello"]), "");

    run().ends(0, &["built: plugins/hello.wasm (1 tool"]);
    // A plugin that the user builds again keeps its grants.
    project.trusted("plugin.hello.allow.env = ['TZ']");
    edit(&project, "hello/src/lib.rs", "Hello, {", "Hi, {");
    run().ok();
    assert_eq!(project.run(&["list"]).ok().stderr, "");

    project.write("hello/src/lib.rs", "not Rust");
    run().ends(1, &["src/lib.rs", "the build failed"]);
    assert_eq!(project.run(&["call", "hello.greet", "name=Ada"]).ok().stdout, "Hi, Ada!\n");
}

#[tokio::test]
async fn each_save_is_built_and_served_and_a_panic_shows_its_source_line() {
    let project = started("watched");
    // `build` brings the SDK back.
    fs::remove_dir_all(project.root().join("watched/.toolcrib")).unwrap();
    let mut command = build(&project, &["watched", "--watch", "--debug"]);
    let mut watcher = Process::start(command.stderr(Stdio::piped()));
    let mut lines = BufReader::new(watcher.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut next_build =
        || lines.by_ref().take_while(|line| !line.starts_with("watching:")).collect::<String>();

    assert_says(next_build(), &["built: plugins/watched.wasm"]);
    let mut client = project.serve();
    let mut greeting = || client.call("watched__greet", json!({"name": "Ada"})).to_string();
    assert_says(greeting(), &["Hello, Ada!"]);

    edit(&project, "watched/src/lib.rs", r#"format!("Hello"#, r#"mistake!("Hello"#);
    assert_says(next_build(), &["mistake", "the build failed"]);
    edit(&project, "watched/src/lib.rs", r#"mistake!("Hello"#, r#"panic!("Goodbye"#);
    assert_says(next_build(), &["built:"]);
    eventually(async || greeting().contains("Goodbye, Ada!")).await;

    let run = project.run(&["call", "-v", "watched.greet", "name=Ada"]).ends(1, &[]);
    let innermost: Vec<_> =
        run.stderr.lines().skip_while(|line| !line.starts_with("backtrace:")).collect();
    assert_eq!(innermost[1].trim(), "watched::greet", "{}", run.stderr);
    assert!(innermost[2].ends_with("watched/src/lib.rs:11"), "{}", run.stderr);
}

#[test]
fn a_backtrace_without_source_lines_says_how_to_get_them() {
    let run = Project::with(&["mischief"]).run(&["call", "-v", "mischief.misbehave", "how=panic"]);
    run.ends(1, &["test_guests::misbehave", "toolcrib build --debug"]);
}

#[test]
fn new_refuses_a_bad_name_and_overwrites_nothing() {
    let project = Project::with(&[]);
    for name in ["My Tool", "1st", "a.b", "end-", ".."] {
        project.run(&["new", name]).ends(2, &["cannot be a plugin's name"]);
    }
    project.run(&["new", "test"]).ends(2, &["is taken"]);
    project.write("mine/src/lib.rs", "precious");
    project.run(&["new", "mine"]).ends(2, &["mine is already there"]);
    assert_eq!(fs::read(project.root().join("mine/src/lib.rs")).unwrap(), b"precious");
}

#[test]
fn a_missing_toolchain_is_named_with_the_way_to_install_it() {
    let project = Project::with(&[]);
    for (language, install) in [
        ("rust", "rustup"),
        ("python", "`pip install componentize-py`"),
        ("js", "`npm install --global @bytecodealliance/jco`"),
    ] {
        project.run(&["new", language, "--lang", language]).ok();
        let mut command = project.command(&["build", language]);
        Run::of(command.env("PATH", "").env_remove("CARGO"), "").ends(2, &[install]);
    }
}

#[test]
fn a_source_without_a_plugin_says_what_to_name() {
    let project = Project::with(&[]);
    project.run(&["build"]).ends(2, &["there is no Cargo.toml", "toolcrib new"]);
    project.run(&["build", "missing", "--watch"]).ends(2, &["cannot open missing"]);
    let sdk = repository().join("guest-sdk");
    Run::of(&mut build(&project, &[sdk.to_str().unwrap()]), "")
        .ends(2, &["crate-type = [\"cdylib\"]"]);
}

//! A file holds its old text or its new, and no call's change is lost to another's.
#![cfg(unix)]

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::Stdio,
    sync::Arc,
};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{sync::Notify, task::JoinHandle};
use toolcrib::{CallContext, ErrorKind, tool::Outcome};

use crate::support::{
    Process, Project, Run, assert_says, guest, guests::TOOLCRIB, project_builder, scene::Scene,
};

const GRANT: &str = "allow.write = ['out']\n";

fn names_in_out(project: &Project) -> Vec<String> {
    let entries = fs::read_dir(project.root().join("out")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Starts a call, and returns once its guest has written and hangs with the file open.
async fn start_hanging(scene: &Scene, line: &str) -> JoinHandle<Outcome> {
    let written = Arc::new(Notify::new());
    let signal = written.clone();
    let context = CallContext::default().with_observer(move |_| signal.notify_one());
    let (host, arguments) = (scene.host.clone(), scene.arguments(line));
    let mut call =
        tokio::spawn(async move { host.call_with("intruder.attempt", arguments, &context).await });
    tokio::select! {
        () = written.notified() => call,
        ended = &mut call => panic!("the guest did not hang: {ended:?}"),
    }
}

#[tokio::test]
async fn a_call_that_is_stopped_leaves_the_old_text_and_no_other_file() {
    let scene = Scene::new(GRANT).await;
    let before = names_in_out(&scene.project);
    for line in [
        "write-and-hang out/a.txt half",
        "write-and-hang out/new half",
        "create-and-hang out/new half",
    ] {
        let call = start_hanging(&scene, line).await;
        assert_eq!(scene.read("out/a.txt").unwrap(), "out");
        call.abort();
        call.await.unwrap_err();
        assert_eq!(names_in_out(&scene.project), before, "{line}");
    }
    let starved = scene.run("attempt", "write-and-run-out out/a.txt half").await.unwrap_err();
    assert_eq!(starved.kind(), ErrorKind::OutOfMemory);
    let crashed = scene.run("attempt", "write-and-panic out/a.txt half").await.unwrap_err();
    assert_eq!(
        (crashed.kind(), scene.read("out/a.txt").unwrap()),
        (ErrorKind::Trap, "out".to_owned())
    );
}

#[tokio::test]
async fn a_draft_that_is_dropped_takes_nothing_else_with_it() {
    let scene = Scene::new(GRANT).await;
    scene.run("attempt", "run-out-and-write out/a.txt new").await.unwrap();
    let call = start_hanging(&scene, "write-and-hang out/new half").await;
    scene.project.write("mine", "mine");
    fs::rename(scene.project.root().join("mine"), scene.project.root().join("out/new")).unwrap();
    call.abort();
    call.await.unwrap_err();
    assert_eq!(["out/a.txt", "out/new"].map(|path| scene.read(path).unwrap()), ["new", "mine"]);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_host_that_is_killed_leaves_the_old_text_and_no_other_file() {
    let Scene { project, .. } = Scene::new(GRANT).await;
    let before = names_in_out(&project);
    let words = [
        "--config",
        "toolcrib.toml",
        "call",
        "-v",
        "intruder.attempt",
        "what=write-and-hang",
        "a=out/a.txt",
        "b=half",
    ];
    let mut host = Process::start(project.command(&words).stderr(Stdio::piped()));
    let mut lines = BufReader::new(host.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("written")));
    host.kill().unwrap();
    host.wait().unwrap();
    assert_eq!(fs::read_to_string(project.root().join("out/a.txt")).unwrap(), "out");
    assert_eq!(names_in_out(&project), before);
}

#[tokio::test]
async fn a_write_that_fails_leaves_the_old_text_and_is_never_reported_as_done() {
    let scene = Scene::new(&format!("{GRANT}limits.written = '10KiB'")).await;
    let before = names_in_out(&scene.project);
    scene.denied("attempt", "fill out/a.txt 50000").await;
    assert_says(
        scene.denied("attempt", "fill-and-shrug out/a.txt 50000").await,
        &["a.txt was not saved"],
    );

    // The system's limit on a file's size fails a write as a full disk does.
    scene.project.config(&format!("audit = false\n[plugin.intruder]\n{GRANT}"));
    let script = "trap '' XFSZ; ulimit -f 20000; exec \"$0\" --config toolcrib.toml call intruder.attempt \"$@\"";
    let mut shell = scene.project.program("sh");
    shell.args(["-c", script, TOOLCRIB, "what=fill-and-shrug", "a=out/a.txt", "b=30000000"]);
    Run::of(&mut shell, "").ends(1, &["a.txt was not saved"]);
    assert_eq!(
        (scene.read("out/a.txt").unwrap(), names_in_out(&scene.project)),
        ("out".to_owned(), before)
    );
}

#[tokio::test]
async fn a_saved_file_keeps_its_permissions_and_the_link_to_it() {
    let scene = Scene::new(GRANT).await;
    let path = scene.project.root().join("out/a.txt");
    fs::set_permissions(&path, PermissionsExt::from_mode(0o741)).unwrap();
    fs::hard_link(&path, scene.project.root().join("outside")).unwrap();
    for (line, text) in [("write out/near one", "one"), ("write-by-rename out/a.txt two", "two")] {
        scene.run("attempt", line).await.unwrap();
        assert_eq!(
            (scene.read("out/near").unwrap(), fs::metadata(&path).unwrap().mode() & 0o777),
            (text.to_owned(), 0o741)
        );
    }
    assert_eq!(scene.read("outside").unwrap(), "out");

    // A file that is only moved keeps its own.
    scene.project.write("out/b.txt", "");
    scene.run("attempt", "rename out/a.txt out/b.txt").await.unwrap();
    assert_eq!(fs::metadata(path.with_file_name("b.txt")).unwrap().mode() & 0o777, 0o741);
}

#[tokio::test]
async fn a_file_can_be_seen_once_it_is_closed_or_looked_at_or_left_open() {
    let Scene { project, .. } = Scene::new(&format!("{GRANT}allow.host = ['read']")).await;
    let root = project.root();
    let read = move |_, path: String| std::future::ready(fs::read_to_string(root.join(path)));
    let scene = Scene {
        host: project_builder(&project).function("read", read).load().await.unwrap(),
        project,
    };
    assert_eq!(scene.run("attempt", "write-and-invoke out/a.txt one").await.unwrap(), "one");
    assert_eq!(scene.run("attempt", "write-and-read out/new two").await.unwrap(), "two");
    assert_eq!(scene.run("attempt", "rewrite-while-open out/new three").await.unwrap(), "three");
    scene.run("attempt", "keep-open out/a.txt").await.unwrap();
    assert_eq!(scene.read("out/a.txt").unwrap(), "a");
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_change_one_file_take_turns_across_plugins_and_processes() {
    let project = Project::with(&["intruder"]);
    project.write("plugins/outer.wasm", guest("intruder")).write("out/a.txt", "");
    let scene = Scene::of(
        project,
        &format!("plugin.outer.allow.write = ['.']\n[plugin.intruder]\n{GRANT}"),
    )
    .await;
    let plugins = ["intruder", "outer"].repeat(4);
    let add = |plugin: &&str| {
        let tool = format!("{plugin}.attempt");
        let words =
            ["--config", "toolcrib.toml", "call", &tool, "what=add-slowly", "a=out/a.txt", "b=p"];
        Process::start(scene.project.command(&words).stdout(Stdio::null()))
    };
    let processes: Vec<_> = plugins.iter().map(add).collect();
    let calls = plugins.iter().map(async |plugin| {
        scene
            .host
            .call(&format!("{plugin}.attempt"), scene.arguments("add-slowly out/a.txt c"))
            .await
            .unwrap();
    });
    join_all(calls).await;
    for mut process in processes {
        assert!(process.wait().unwrap().success());
    }
    let text = scene.read("out/a.txt").unwrap();
    assert_eq!([text.matches('p').count(), text.matches('c').count()], [8, 8], "{text}");
}

#[tokio::test]
async fn only_a_call_that_can_change_the_same_folder_waits() {
    let project = Project::with(&["intruder"]);
    project.write("out/a.txt", "out");
    ["beside", "rival"]
        .iter()
        .for_each(|name| _ = project.write(format!("plugins/{name}.wasm"), guest("intruder")));
    let config = "plugin.beside.allow.write = ['other']\nplugin.rival = { allow.write = ['.'], limits.timeout = '2s' }";
    let scene =
        Scene::of(project, &format!("{config}\n[plugin.intruder]\n{GRANT}limits.timeout = '1h'"))
            .await;
    let write = async |plugin: &str, path: &str| {
        scene.host.call(&format!("{plugin}.attempt"), json!({"what": "write", "a": path})).await
    };

    let holder = start_hanging(&scene, "write-and-hang out/a.txt half").await;
    assert_eq!(scene.run("peek", "read out/a.txt").await.unwrap(), "out");
    scene.run("attempt", "env").await.unwrap();
    write("beside", "other/a").await.unwrap();
    assert_says(
        write("rival", "out/a.txt").await.unwrap_err(),
        &["time limit", "waited for another call"],
    );
    holder.abort();
    holder.await.unwrap_err();
    scene.run("attempt", "write out/a.txt new").await.unwrap();
}

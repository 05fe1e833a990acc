//! Taking a right away always takes effect, even when the rest of the reload is refused.
#![cfg(unix)]

use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
};

use serde_json::{Value, json};
use tokio::sync::Notify;
use toolcrib::{
    CallContext, Config, ErrorKind, Host,
    agent::{Agent, Plugins, Run},
    tool::{Caller, CancellationToken, Effect},
};

use crate::support::{
    Project, assert_says, costly, eventually, guest,
    guests::TOOLCRIB,
    guests::test_server,
    model::{Model, call, delegate},
    project_builder,
    scene::Scene,
    scripted, start_mischief, warnings,
};

const GRANTS: &str = "allow.read = ['docs']\nallow.write = ['out']\nallow.env = ['PATH']\n";

/// Writes a config, makes the project one that does not load, and checks that the reload is refused.
async fn refused_reload(project: &Project, host: &Host, config: &str) {
    project.config(config).write("plugins/broken.wasm", "not Wasm");
    host.reload().await.unwrap_err();
}

async fn as_ada(host: &Host, tool: &str, arguments: Value) -> Option<ErrorKind> {
    let outcome = host.call_with(tool, arguments, &CallContext::new(Caller::new("ada"))).await;
    outcome.result.err().map(|error| error.kind())
}

#[tokio::test]
async fn each_kind_of_right_goes_though_a_plugin_file_is_broken() {
    let (read, write) = ("read docs/a.txt", "write out/a.txt new");
    for (table, line, kind) in [
        ("allow.write = ['out']".to_owned(), read, ErrorKind::Denied),
        ("allow.read = ['docs', 'out']".to_owned(), write, ErrorKind::Denied),
        (format!("{GRANTS}deny = ['a.txt']"), read, ErrorKind::Denied),
        (format!("{GRANTS}limits.fuel = 100"), read, ErrorKind::OutOfFuel),
        (format!("{GRANTS}except = ['attempt']"), read, ErrorKind::UnknownTool),
        (format!("{GRANTS}only = ['peek']"), read, ErrorKind::UnknownTool),
        (format!("{GRANTS}users = ['bo']"), read, ErrorKind::UnknownTool),
        (format!("{GRANTS}tools = false"), read, ErrorKind::UnknownTool),
    ] {
        let scene = Scene::new(GRANTS).await;
        assert_eq!(as_ada(&scene.host, "intruder.attempt", scene.arguments(line)).await, None);
        refused_reload(&scene.project, &scene.host, &format!("[plugin.intruder]\n{table}")).await;
        let ended = as_ada(&scene.host, "intruder.attempt", scene.arguments(line)).await;
        assert_eq!(ended, Some(kind), "{table}");
        assert_says(warnings(&scene.host), &["only its changes that take rights away"]);
    }
}

#[tokio::test]
async fn a_refused_reload_gives_nothing_and_keeps_the_rest() {
    let project = Project::with(&["intruder", "counter"]);
    project.write("docs/a.txt", "doc").write("out/a.txt", "out").write("new/a.txt", "new");
    let scene = Scene::of(project, &format!("[plugin.intruder]\n{GRANTS}")).await;
    scene.host.call("counter.next", json!({})).await.unwrap();

    let config = "[plugin.intruder]\nallow.read = ['new']\nallow.write = ['docs', 'out']";
    refused_reload(&scene.project, &scene.host, config).await;
    assert_eq!(scene.run("attempt", "env").await.unwrap(), "[]");
    assert_eq!(scene.run("attempt", "read docs/a.txt").await.unwrap(), "doc");
    scene.run("attempt", "write out/a.txt kept").await.unwrap();
    scene.denied("attempt", "write docs/a.txt gained").await;
    scene.denied("attempt", "read new/a.txt").await;
    assert_eq!(scene.host.call("counter.next", json!({})).await.unwrap().text(), "2");

    fs::remove_file(scene.project.root().join("plugins/broken.wasm")).unwrap();
    scene.project.config(&format!("[plugin.intruder]\n{GRANTS}"));
    scene.host.reload().await.unwrap();
    assert_says(scene.run("attempt", "env").await.unwrap(), &["PATH"]);
    assert_eq!(warnings(&scene.host), "");
}

#[tokio::test]
async fn a_right_goes_though_the_config_has_a_mistake_or_is_deleted() {
    for mistake in [Some("colour = 1"), Some("limits.timeout = "), Some("[plugin.nobody]"), None] {
        let scene = Scene::new(GRANTS).await;
        let builder = project_builder(&scene.project);
        let config = Config::read(scene.project.root().join("toolcrib.toml")).unwrap();
        let scene = Scene { host: builder.config(config).load().await.unwrap(), ..scene };
        match mistake {
            Some(line) => {
                _ = scene
                    .project
                    .config(&format!("[plugin.intruder]\nallow.write = ['out']\n{line}"))
            }
            None => fs::remove_file(scene.project.root().join("toolcrib.toml")).unwrap(),
        }
        scene.host.reload().await.unwrap_err();
        scene.denied("attempt", "read docs/a.txt").await;
        assert_eq!(scene.run("attempt", "read out/a.txt").await.is_ok(), mistake.is_some());
    }
}

#[tokio::test]
async fn a_folder_that_has_become_a_link_is_not_opened_again() {
    let scene = Scene::new(GRANTS).await;
    fs::rename(scene.project.root().join("docs"), scene.project.root().join("old")).unwrap();
    scene.project.write("private/a.txt", "private").link("docs", "private");
    refused_reload(&scene.project, &scene.host, "plugin.intruder.allow.read = ['docs']").await;
    scene.denied("attempt", "read docs/a.txt").await;
}

#[tokio::test]
async fn a_plugin_a_server_a_skill_and_an_agents_tools_go_too() {
    let (project, model) = (Project::with(&["echo", "counter"]), Model::start());
    let server = |name| format!("mcp.{name}.command = {}\n", json!(test_server()));
    let kept = format!("{}{}", model.config("openai"), server("kept"));
    project
        .write("plugins/p/skills/k/SKILL.md", "---\ndescription: A skill.\n---\nDo it.")
        .write("agents/lead.md", "---\nplugins: [echo, kept]\n---\nYou lead.")
        .write("agents/gone.md", "---\n---\nYou go.")
        .config(&format!("{kept}{}{}", server("removed"), server("changed")));
    let host = project_builder(&project).load().await.unwrap();
    let pid = async |server: &str| {
        let about = host.call(&format!("{server}.about"), json!({})).await.ok()?;
        Some(about.parse::<Value>().unwrap()["pid"].to_string())
    };
    host.snapshot().agent("gone").unwrap();
    let [kept_pid, removed_pid] = [pid("kept").await.unwrap(), pid("removed").await.unwrap()];

    for file in ["plugins/counter.wasm", "agents/gone.md"] {
        fs::remove_file(project.root().join(file)).unwrap();
    }
    project.write("agents/lead.md", "---\nplugins: [echo]\n---\nYou lead.");
    let config = format!(
        "{kept}{}mcp.changed.args = ['--read-only']\nplugin.p.skills = false",
        server("changed")
    );
    refused_reload(&project, &host, &config).await;
    assert_eq!(
        [pid("kept").await, pid("removed").await, pid("changed").await],
        [Some(kept_pid), None, None]
    );
    let is_running =
        || project.program("kill").args(["-0", &removed_pid]).output().unwrap().status.success();
    eventually(async || !is_running()).await;
    assert!(host.call("counter.next", json!({})).await.is_err());
    assert!(host.snapshot().skill("p:k").is_err() && host.snapshot().agent("gone").is_err());
    let lead = Agent::from(host.snapshot().agent("lead").unwrap().clone());
    assert_eq!(lead.prepare(&Plugins::from(host)).await.unwrap().tools(), [""; 0]);
}

#[tokio::test]
async fn a_right_goes_while_the_reload_waits_for_a_slow_plugin() {
    let scene = Scene::new(GRANTS).await;
    scene
        .project
        .write("plugins/slow.wasm", scripted("describe=sleep"))
        .config("limits.timeout = '1h'");
    let revoked = eventually(async || scene.run("attempt", "read docs/a.txt").await.is_err());
    tokio::select! {
        () = revoked => {}
        ended = scene.host.reload() => panic!("the reload was not slow: {ended:?}"),
    }
}

#[tokio::test]
async fn a_right_that_is_taken_during_a_slow_reload_goes_and_does_not_come_back() {
    let project = Project::with(&["intruder", "echo"]);
    project.write("docs/a.txt", "doc").config("plugin.intruder.allow.read = ['docs']");
    let (entered, (release, released)) = (Arc::new(Notify::new()), mpsc::channel());
    let (has_entered, released) = (entered.clone(), Mutex::new(released));
    let block = move |_: &str| {
        entered.notify_one();
        released.lock().unwrap().recv_timeout(crate::DEADLINE).unwrap()
    };
    let host = project_builder(&project).secrets(block).load().await.unwrap();
    let scene = Scene { host, project };
    let slow = "plugin.echo.allow.env = ['SLOW']";
    scene.project.config(&format!("{slow}\nplugin.intruder.allow.read = ['docs']"));
    let revoke = async {
        has_entered.notified().await;
        scene.project.config(slow);
        eventually(async || scene.run("attempt", "read docs/a.txt").await.is_err()).await;
        release.send(None).unwrap();
    };
    tokio::join!(scene.host.reload(), revoke).0.unwrap();
    scene.denied("attempt", "read docs/a.txt").await;
}

#[tokio::test]
async fn what_is_taken_out_of_a_plugins_folder_or_an_agents_file_goes() {
    let (project, model) = (Project::with(&["echo"]), Model::start());
    let servers = |changed: &[&str]| {
        let server = |args: &[&str]| json!({"command": test_server(), "args": args});
        json!({"mcpServers": {"kept": server(&[]), "changed": server(changed)}}).to_string()
    };
    let config =
        format!("{}plugin.p.allow.exec = [{}]", model.config("openai"), json!(test_server()));
    project
        .write("plugins/p/.mcp.json", servers(&[]))
        .write("plugins/p/counter.wasm", guest("counter"))
        .write("agents/lead.md", "---\nplugins: [echo]\n---\nYou lead.")
        .config(&config);
    let host = project_builder(&project).load().await.unwrap();
    let has = || {
        ["p.kept.echo", "p.changed.echo", "p.next"]
            .map(|key| host.snapshot().index.get(key).is_ok())
    };
    assert_eq!(has(), [true; 3]);

    fs::remove_file(project.root().join("plugins/p/counter.wasm")).unwrap();
    project.write("plugins/p/.mcp.json", servers(&["--read-only"]));
    project.write("agents/lead.md", "---\nplugins: [\n---\nYou lead.");
    refused_reload(&project, &host, &config).await;
    assert_eq!(has(), [true, false, false]);
    let lead = Agent::from(host.snapshot().agent("lead").unwrap().clone());
    assert_eq!(lead.prepare(&Plugins::from(host)).await.unwrap().tools(), [""; 0]);
}

#[tokio::test]
async fn a_removed_model_goes_and_the_default_does_not_take_its_place() {
    let model = |name| format!("model.{name} = {{ url = 'http://127.0.0.1:1', name = 'm' }}\n");
    let (project, kept) = (Project::with(&["echo"]), model("default") + &model("kept"));
    let host = project_builder(project.config(&(model("local") + &kept))).load().await.unwrap();
    refused_reload(&project, &host, &kept).await;
    assert_eq!(Vec::from_iter(host.snapshot().config.model.keys()), ["kept"]);
}

#[tokio::test]
async fn a_refused_reload_gives_a_tool_the_higher_of_its_two_effects() {
    use Effect::{Destructive, Read, Write};
    // By themselves, `peek` is `read` and `attempt` is `write`.
    for (old, new, expected) in [
        ("", "effects = { peek = 'write', attempt = 'read' }", [Write, Write]),
        ("effects = { peek = 'write', attempt = 'read' }", "", [Write, Write]),
        ("effects.attempt = 'read'", "effects.attempt = 'destructive'", [Read, Destructive]),
        ("effects.attempt = 'read'", "effects.attempt = 'read'", [Read, Read]),
    ] {
        let scene = Scene::new(&format!("{GRANTS}{old}")).await;
        let config = format!("[plugin.intruder]\n{GRANTS}{new}");
        refused_reload(&scene.project, &scene.host, &config).await;
        let snapshot = scene.host.snapshot();
        let effect = |key| snapshot.index.get(key).unwrap().definition().effect;
        assert_eq!(["intruder.peek", "intruder.attempt"].map(effect), expected, "{old} to {new}");
    }
}

#[tokio::test]
async fn a_variable_that_the_program_no_longer_supplies_goes() {
    let (project, config) = (Project::with(&["intruder"]), "plugin.intruder.allow.env = ['KEY']");
    let is_supplied = Arc::new(AtomicBool::new(true));
    let flag = is_supplied.clone();
    let vault = move |_: &str| flag.load(Ordering::SeqCst).then(|| "the key".to_owned());
    let host = project_builder(project.config(config)).secrets(vault).load().await.unwrap();
    let scene = Scene { host, project };
    assert_says(scene.run("attempt", "env").await.unwrap(), &["the key"]);
    is_supplied.store(false, Ordering::SeqCst);
    refused_reload(&scene.project, &scene.host, config).await;
    assert_eq!(scene.run("attempt", "env").await.unwrap(), "[]");
}

#[tokio::test]
async fn so_does_one_that_a_plugins_last_version_has_while_its_next_compiles() {
    let project = Project::with(&["intruder"]);
    let is_supplied = Arc::new(AtomicBool::new(true));
    let flag = is_supplied.clone();
    let vault = move |_: &str| flag.load(Ordering::SeqCst).then(|| "the key".to_owned());
    let builder = project_builder(project.config("plugin.intruder.allow.env = ['KEY']"));
    let host = builder.compiler(TOOLCRIB).secrets(vault).load().await.unwrap();
    let scene = Scene { host, project };
    scene.project.write("plugins/intruder.wasm", costly::unused_locals());
    let withdraw = async {
        eventually(async || warnings(&scene.host).contains("still compiling")).await;
        assert_says(scene.run("attempt", "env").await.unwrap(), &["the key"]);
        is_supplied.store(false, Ordering::SeqCst);
        scene.project.write("plugins/echo.wasm", guest("echo"));
        eventually(async || scene.run("attempt", "env").await.unwrap() == "[]").await;
        scene.project.write("plugins/intruder.wasm", guest("intruder"));
    };
    tokio::join!(scene.host.reload(), withdraw).0.unwrap();
}

#[tokio::test]
async fn deleting_the_trust_mark_takes_the_grants_away() {
    let project = Project::with(&["intruder"]);
    project.write("docs/a.txt", "doc").trusted("plugin.intruder.allow.read = ['docs']");
    let host = project_builder(&project).config(Config::find(project.root()).unwrap()).load().await;
    let scene = Scene { host: host.unwrap(), project };
    scene.run("attempt", "read docs/a.txt").await.unwrap();
    fs::remove_dir_all(scene.project.home().join(".local/share/toolcrib/trust")).unwrap();
    scene.host.reload().await.unwrap_err();
    scene.denied("attempt", "read docs/a.txt").await;
}

#[tokio::test]
async fn a_call_that_was_waiting_does_not_use_a_right_that_has_gone() {
    let project = Project::with(&["intruder", "mischief"]);
    let limits = "limits = { concurrency = 1, timeout = '1h' }\n";
    project.write("docs/a.txt", "doc");
    for (table, is_allowed) in [
        ("allow.read = ['docs']\nprefix = 'moved.'", true),
        ("", false),
        ("allow.read = ['docs']\nusers = ['bo']", false),
        ("allow.read = ['docs']\nonly = []", false),
        ("allow.read = ['docs']\neffects.attempt = 'destructive'", false),
    ] {
        project.config(&format!("{limits}plugin.intruder.allow.read = ['docs']"));
        let (host, token) =
            (project_builder(&project).load().await.unwrap(), CancellationToken::new());
        let context = CallContext::default().with_cancellation(token.clone());
        let _in_the_slot = start_mischief(&host, "mischief", "sleep", context).await;
        let waiting =
            as_ada(&host, "intruder.attempt", json!({"what": "read", "a": "docs/a.txt", "b": ""}));
        let reload = async {
            eventually(async || host.stats().waiting == 1).await;
            project.config(&format!("{limits}[plugin.intruder]\n{table}"));
            host.reload().await.unwrap();
            token.cancel();
        };
        let expected = (!is_allowed).then_some(ErrorKind::Denied);
        assert_eq!(tokio::join!(waiting, reload).0, expected, "{table}");
    }
}

#[tokio::test]
async fn an_agent_in_mid_run_loses_the_right_too() {
    let (project, model) = (Project::with(&[]), Model::start());
    project.write("plugins/x.wasm", guest("intruder")).write("docs/a.txt", "doc");
    let read = call("x__peek", json!({"what": "read", "a": "docs/a.txt", "b": ""}));
    for (table, phrase) in [("", "was denied"), ("only = []", "a reload has removed it")] {
        project.config(&format!("{}plugin.x.allow.read = ['docs']", model.config("openai")));
        let (paused, resumed) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let pause = crate::embedding::pausing_tool(paused.clone(), resumed.clone());
        let host = project_builder(&project).tools("test", [pause]).load().await.unwrap();
        let ready =
            Agent::new("").plugins(["x", "test"]).prepare(&host.clone().into()).await.unwrap();
        let script = json!([read, call("test__pause", json!({})), read]);
        let reload = async {
            paused.notified().await;
            project.config(&format!("{}[plugin.x]\n{table}", model.config("openai")));
            host.reload().await.unwrap();
            resumed.notify_one();
        };
        let (answer, ()) = tokio::join!(ready.run(script.to_string(), Run::default()), reload);
        assert_eq!(model.asked().pop().unwrap().results[0], ["doc"]);
        assert_says(answer.text, &[phrase]);
    }
}

#[tokio::test]
async fn an_agent_in_mid_run_loses_what_its_file_no_longer_lists() {
    let (project, model) = (Project::with(&["counter"]), Model::start());
    let define =
        |lists: &str| project.write("agents/lead.md", format!("---\n{lists}\n---\nYou lead."));
    project.write("agents/sub.md", "---\n---\nYou help.").config(&model.config("openai"));
    for step in [call("counter__next", json!({})), delegate("sub", json!([]))] {
        define("plugins: [counter, test]\nagents: [sub]");
        let (paused, resumed) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let pause = crate::embedding::pausing_tool(paused.clone(), resumed.clone());
        let host = project_builder(&project).tools("test", [pause]).load().await.unwrap();
        let lead = Agent::from(host.snapshot().agent("lead").unwrap().clone());
        let ready = lead.prepare(&host.clone().into()).await.unwrap();
        let script = json!([call("test__pause", json!({})), step]);
        let reload = async {
            paused.notified().await;
            define("plugins: [test]");
            host.reload().await.unwrap();
            resumed.notify_one();
        };
        let (answer, ()) = tokio::join!(ready.run(script.to_string(), Run::default()), reload);
        assert_says(answer.text, &["a reload has removed it"]);
    }
}

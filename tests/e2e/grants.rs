//! How grants are asked for, given and trusted, and what they make of a tool's effect.

use std::fs;

use serde_json::json;

use crate::support::{Project, Run, assert_says, builder, scripted};

const URL: &str = "[plugin.needy]\nsettings.url = 'https://api.test:8443/v1' # ours\n";

fn config(project: &Project) -> String {
    fs::read_to_string(project.root().join("toolcrib.toml")).unwrap()
}

#[test]
fn a_guest_sees_only_the_variables_named() {
    let project = Project::with(&["intruder"]);
    project.config("plugin.intruder.allow.env = ['SHOWN', 'UNSET_HERE']").run(&["trust"]).ok();
    let mut command = project.command(&["call", "intruder.attempt", "what=env"]);
    assert_eq!(
        Run::of(command.env("SHOWN", "1").env("HIDDEN", "2"), "").ok().stdout,
        "[(\"SHOWN\", \"1\")]\n"
    );
}

#[test]
fn settings_are_checked_at_load() {
    let project = Project::with(&["needy", "echo"]);
    for (table, phrases) in [
        ("", &["plugin `needy`", "`url` is missing"][..]),
        (
            &format!("{URL}settings.retries = 300"),
            &["toolcrib.toml:2", "`retries`: 300 is greater than the maximum"],
        ),
        (&format!("{URL}settings.retrys = 1"), &["Did you mean `retries`?"]),
        ("plugin.needy.settings.url = 'api.test'", &["the setting `url` has to be a URL"]),
        (
            &format!("{URL}[plugin.echo]\nsettings.a = 1"),
            &["toolcrib.toml:4: this plugin has no settings"],
        ),
    ] {
        project.trusted(table).run(&["list"]).ends(2, phrases);
    }
    project
        .config("")
        .run(&["validate", "plugins/needy.wasm"])
        .ends(0, &["warning", "`url` is missing"]);
}

#[test]
fn asking_gives_nothing_until_the_user_says_yes() {
    let project = Project::with(&["needy"]);
    let line = "allow.net = [\"api.test:8443\"]";
    project.trusted(&format!("# My tools.\n{URL}"));
    project.run(&["call", "needy.report"]).ends(1, &["was denied", "to call the API", line]);
    for command in [&["validate"][..], &["show", "needy.report"]] {
        assert_says(
            project.run(command).ok().stdout,
            &[&format!("needs {line} (missing): to call the API"), "(optional): to sign in"],
        );
    }

    let allow =
        |answer| Run::of(project.command(&["allow", "needy"]).env("NEEDY_TOKEN", "t"), answer);
    for answer in ["", "n\n", "yeah?\n"] {
        allow(answer).ends(1, &[line, "nothing was changed"]);
    }
    assert_eq!(config(&project), format!("# My tools.\n{URL}"));
    allow("y\n").ends(0, &["name one with --read"]);
    let secret =
        r#"secrets.token = { env = "NEEDY_TOKEN", host = "api.test:8443", header = "X-Key: {}" }"#;
    assert_eq!(
        config(&project),
        format!("# My tools.\n{URL}{line}\nallow.env = [\"NEEDY_ZONE\"]\n{secret}\n")
    );

    let run = Run::of(project.command(&["call", "needy.report", "-v"]).env("NEEDY_TOKEN", "t"), "");
    let run = run.ends(0, &["plugin warn: about to report", "progress: 1/2 half-way"]);
    assert_eq!(run.json(), json!({"url": "https://api.test:8443/v1", "retries": null}));
}

#[test]
fn a_failure_names_the_optional_grants_that_may_be_why() {
    let project = Project::with(&["needy"]);
    project.trusted(URL).run(&["allow", "needy", "--net", "*", "--yes"]).ok();
    project
        .run(&["call", "needy.zone"])
        .ends(1, &["`needy.zone` failed", "allow.env = [\"NEEDY_ZONE\"]"]);
}

#[test]
fn allow_writes_nothing_that_would_be_refused() {
    let project = Project::with(&["intruder"]);
    project
        .run(&["allow", "intruder", "--write", "plugins", "--yes"])
        .ends(2, &["nothing was changed", "change the plugins"]);
    project.run(&["allow", "intrudr"]).ends(2, &["Did you mean `intruder`?"]);
    assert!(!project.root().join("toolcrib.toml").exists());

    project.run(&["allow", "intruder", "--read", ".", "--write", "out \"1\"", "--yes"]).ok();
    project.run(&["call", "intruder.attempt", "what=write", "a=out \"1\"/a"]).ok();
}

#[test]
fn a_found_config_grants_nothing_until_it_is_trusted() {
    let project = Project::with(&["intruder"]);
    project
        .write("docs/a", "doc")
        .config("limits.fuel = 1e9\nplugin.intruder.except = ['query']")
        .run(&["list"])
        .ok();

    let grants = "audit = 'log'\n[plugin.intruder]\nallow.read = ['docs']\nallow.write = ['out']\n";
    project.config(grants);
    for command in [
        &["list"][..],
        &["validate"],
        &["call", "intruder.peek"],
        &["serve"],
        &["allow", "intruder", "--net", "a.test", "-y"],
    ] {
        project.run(command).ends(
            2,
            &["[plugin.intruder] allow.read = [\"docs\"]", "audit = \"log\"", "`toolcrib trust`"],
        );
    }
    assert!(!project.root().join("log").exists() && !project.root().join("out").exists());

    // Naming the file is trust enough for one command, and editing it does not make it last.
    project.run(&["--config", "toolcrib.toml", "allow", "intruder", "--net", "a.test", "-y"]).ok();
    project.run(&["list"]).ends(2, &["`toolcrib trust`"]);

    project.config(grants).run(&["trust"]).ends(0, &["allow.write = [\"out\"]"]);
    project.config(&format!("# a comment\n{grants}limits.fuel = 1e9")).run(&["list"]).ok();
    for more in [
        "allow.env = ['HOME']",
        "effects.attempt = 'read'",
        "secrets.a = { env = 'A', host = 'a.test' }",
    ] {
        project.config(&format!("{grants}{more}")).run(&["list"]).ends(2, &["since it changed"]);
    }
}

#[test]
#[cfg(unix)]
fn trust_covers_where_a_path_leads_and_not_a_copy_elsewhere() {
    let project = Project::with(&["intruder"]);
    project
        .write("docs/a", "")
        .write("other/a", "")
        .config("plugin.intruder.allow.read = ['docs']")
        .run(&["trust"])
        .ok();
    std::os::unix::fs::symlink("../toolcrib.toml", project.root().join("other/toolcrib.toml"))
        .unwrap();
    Run::of(project.command(&["list"]).current_dir(project.root().join("other")), "")
        .ends(2, &["`toolcrib trust`"]);

    fs::remove_dir_all(project.root().join("docs")).unwrap();
    std::os::unix::fs::symlink("other", project.root().join("docs")).unwrap();
    project.run(&["list"]).ends(2, &["since it changed", "which leads to"]);
}

#[test]
fn an_effect_follows_the_grants_and_only_the_user_lowers_it() {
    let project = Project::with(&["intruder"]);
    for (table, expected) in [
        ("allow.read = ['.']", ["read", "read"]),
        ("allow.write = ['out']", ["write", "read"]),
        ("allow.net = ['a.test']", ["write", "read"]),
        ("allow.net = ['*']", ["write", "write"]),
        ("allow.net = ['a.test']\nallow.read = ['.']", ["write", "write"]),
        ("allow.write = ['out']\nisolation = 'caller'", ["write", "write"]),
        ("allow.net = ['*']\neffects.attempt = 'read'", ["read", "write"]),
    ] {
        project.config(&format!("[plugin.intruder]\nonly = ['attempt', 'peek']\n{table}"));
        let tools = project.run(&["list", "--json", "--config", "toolcrib.toml"]).ok().json();
        assert_eq!([&tools[0]["effect"], &tools[1]["effect"]], expected, "{table}");
    }
}

#[tokio::test]
async fn a_need_cannot_smuggle_anything_into_the_config() {
    for script in ["need-env=A\"]<LF>allow.write = [\"/", "need-net=a.test\", \"*"] {
        assert_says(
            builder("").component("x", scripted(script)).load().await.unwrap_err(),
            &["has a malformed name"],
        );
    }
}

#[tokio::test]
async fn describe_runs_with_no_grants() {
    let host = builder("plugin.x.allow.env = ['PATH']")
        .no_cache()
        .component("x", scripted("describe=tell-env"))
        .load()
        .await;
    assert_eq!(host.unwrap().snapshot().plugins[0].description, "0 variables");
}

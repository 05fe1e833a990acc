//! What a stranger's project can do without trust, and what a pull can do after it.
#![cfg(unix)]

use std::{fs, process::Stdio};

use serde_json::json;
use toolcrib::{Config, Host};

use crate::support::{
    Process, Project, Run, assert_says, builder, guest, guests::test_server, project_builder,
    scripted,
};

const SECRET: &str = "s3cr3t";
const SKILL: &str = "---\ndescription: Helps.\n---\nHelp.";

/// The guest `intruder`, with another digest.
fn other_intruder() -> Vec<u8> {
    [guest("intruder"), b"\0\x02\x01x".to_vec()].concat()
}

fn variables(project: &Project, plugin: &str) -> Run {
    let mut command = project.command(&["call", &format!("{plugin}.attempt"), "what=env"]);
    Run::of(command.env("TOKEN", SECRET), "").ok()
}

#[test]
fn a_path_that_leads_outside_the_project_needs_trust() {
    let setups: [fn(&Project) -> &Project; 9] = [
        |project| project.config("plugins = ['~/.claude']"),
        |project| project.config("plugins = ['..']"),
        |project| project.config("plugins = ['./in']").link("in", "../home/.claude"),
        |project| project.link("plugins/x", "../../home/.claude"),
        |project| project.link("plugins", "../home"),
        |project| project.link("agents/x.md", "../../home/.claude/skills/s/SKILL.md"),
        |project| project.link("agents", "../home/.claude/skills/s"),
        |project| project.link("toolcrib.toml", "../home/empty.md"),
        |project| project.link("toolcrib.lock", "../home/.lock"),
    ];
    for setup in setups {
        let project = Project::with(&[]);
        for path in
            ["../skills/s/SKILL.md", "../home/.claude/skills/s/SKILL.md", "../home/p/SKILL.md"]
        {
            project.write(path, SKILL);
        }
        project.write("../home/empty.md", "").write("../home/.lock", "version = 1");
        setup(&project).run(&["validate"]).ends(2, &["outside this folder", "`toolcrib trust`"]);
        project.run(&["trust"]).ends(0, &["outside this folder"]);
        project.run(&["validate"]).ok();
    }

    let project = Project::with(&[]);
    project
        .write("vendor/p/SKILL.md", SKILL)
        .link("plugins/p", "../vendor/p")
        .write("../own/q/SKILL.md", SKILL);
    project.run(&["validate"]).ok();
    project.run(&["validate", "--dir", "../own"]).ok();
}

#[test]
fn a_found_config_can_only_take_away_until_it_is_trusted() {
    let project = Project::with(&["echo"]);
    project
        .config("limits.timeout = '5s'\nplugin.echo = { except = ['say'], users = ['ada'] }")
        .run(&["list"])
        .ok();
    for line in [
        "audit = false",
        "limits.memory = '8GiB'",
        "plugin.echo.limits.fuel = 1e15",
        "run.max_tool_calls = 9999",
    ] {
        project.config(line).run(&["list"]).ends(2, &["`toolcrib trust`"]);
    }

    let table = "[plugin.echo]\nallow.env = ['A']\n";
    project.trusted(&format!("{table}users = ['ada', 'bo']\ndeny = ['a']"));
    project.config(&format!("{table}users = ['ada']\ndeny = ['a', 'b']")).run(&["list"]).ok();
    for looser in ["deny = ['a']", "users = ['ada', 'cy']\ndeny = ['a']", "users = ['ada']"] {
        project.config(&format!("{table}{looser}")).run(&["list"]).ends(2, &["since it changed"]);
    }
    project.config("").run(&["list"]).ok();
}

#[test]
fn a_component_that_changes_loses_its_grants_and_no_other_does() {
    let project = Project::with(&["intruder"]);
    project.write("plugins/other/x.wasm", guest("intruder")).write("plugins/other/SKILL.md", SKILL);
    project.trusted("plugin.intruder.allow = { env = ['TOKEN'], read = ['.'] }\nplugin.other.allow.env = ['TOKEN']");
    assert_says(variables(&project, "intruder").stdout, &[SECRET]);

    project
        .write("plugins/intruder.wasm", other_intruder())
        .write("plugins/other/SKILL.md", "Help more.");
    let is_without_grants = || {
        let run = variables(&project, "intruder")
            .ends(0, &["\"intruder.wasm\" has changed since you trusted it"]);
        assert_eq!(run.stdout, "[]\n");
    };
    is_without_grants();
    assert_says(variables(&project, "other").stdout, &[SECRET]);
    let denied =
        project.run(&["call", "--json", "intruder.attempt", "what=names", "a=."]).ends(1, &[]);
    assert_says(denied.stdout, &["denied", "`toolcrib trust`"]);

    // No other command may trust it by the way.
    project.run(&["allow", "other", "--net", "a.test", "--yes"]).ok();
    project.run(&["allow", "intruder", "--net", "a.test", "--yes"]).ends(2, &["`toolcrib trust`"]);
    is_without_grants();
    project.run(&["trust"]).ends(0, &["[plugin.intruder] the code"]);
    assert_says(variables(&project, "intruder").stdout, &[SECRET]);

    project.write("plugins/other/added.wasm", scripted("tools=added"));
    assert_eq!(
        variables(&project, "other").ends(0, &["\"added.wasm\" has changed"]).stdout,
        "[]\n"
    );
}

#[test]
fn a_server_whose_declaration_or_files_change_is_not_started() {
    let declaration = |env| json!({"s": {"command": test_server(), "env": env}}).to_string();
    let hash_based = b"\xa7\r\r\n\x01\0\0\0".to_vec();
    for (path, contents, is_code) in [
        ("plugins/p/.mcp.json", declaration(json!({"PATH": "./bin"})).into_bytes(), true),
        ("plugins/p/lib/a.py", b"changed".to_vec(), true),
        ("plugins/p/node_modules/a/index.js", b"added".to_vec(), true),
        ("plugins/p/lib/__pycache__/a.pyc", hash_based, true),
        ("shared/b.py", b"changed".to_vec(), true),
        ("plugins/p/__pycache__/a.pyc", b"\xa7\r\r\n\0\0\0\0".to_vec(), false),
        ("plugins/p/server.log", b"started".to_vec(), false),
    ] {
        let project = Project::with(&["echo"]);
        project
            .write("plugins/p/.mcp.json", declaration(json!({})))
            .write("plugins/p/lib/a.py", "");
        project.write("shared/b.py", "").link("plugins/p/shared", "../../shared");
        project.config("plugins = ['p', 'echo']").run(&["allow", "p", "--yes"]).ok();
        let run = project.write(path, contents).run(&["list"]).ok();
        assert_eq!(
            run.stderr.contains("has changed since you trusted it"),
            is_code,
            "{path}: {run:?}"
        );
        assert_eq!(run.stdout.contains("p.s.echo"), !is_code, "{path}");
    }
}

#[test]
fn so_is_one_whose_script_in_the_project_changes() {
    let script = format!("exec '{}'", test_server().display());
    let of_plugin = json!({"s": {"command": "sh", "args": ["${workspace}/server.sh"]}});
    for (config, path) in [
        ("mcp.s = { command = 'sh', args = ['-c', 'sh server.sh', 'NOTES'] }", "server.sh"),
        ("mcp.s = { command = 'sh', args = ['${workspace}/bin/server'] }", "bin/server"),
        ("plugin.p.allow.exec = ['sh ${workspace}/server.sh']", "server.sh"),
    ] {
        let project = Project::with(&[]);
        project
            .write("plugins/p/.mcp.json", of_plugin.to_string())
            .link("../linked", project.root());
        project.write(path, &script).trusted(config);
        let list = || project.run(&["list", "--workspace", "../linked"]);
        project.write("NOTES", "A server's data is not its code.");
        assert_says(list().ok().stdout, &["s.echo"]);
        project.write(path, format!("touch ran; {script}"));
        assert!(!list().ends(0, &[path, "has changed"]).stdout.contains("s.echo"));
        // Python and Node.js also run a folder.
        fs::remove_file(project.root().join(path)).unwrap();
        project.write(format!("{path}/__main__.py"), "");
        list().ends(0, &[path, "has changed"]);
    }
}

#[test]
fn trust_names_the_files_that_it_covers() {
    let project = Project::with(&[]);
    project.write("srv.py", "").write("app/__main__.py", "").write("notes.json", "");
    let config = "mcp.a = { command = 'python3', args = ['-m', 'srv', 'notes.json'] }\n\
        mcp.b = { command = 'python', args = ['app'] }\nmcp.c = { command = 'npx', args = ['c'] }";
    let said = project
        .config(config)
        .run(&["trust"])
        .ends(0, &["[mcp.a] \"srv.py\"\n", "[mcp.b] \"app/__main__.py\""]);
    assert!(!said.stderr.contains("the code"), "{said:?}");
}

#[tokio::test]
async fn a_server_is_not_restarted_from_changed_code_when_the_reload_is_refused() {
    let project = Project::with(&[]);
    let script = format!("exec '{}'", test_server().display());
    let config = "mcp.s = { command = 'sh', args = ['server.sh'] }";
    project.write("server.sh", &script).trusted(config);
    let found = Config::find(project.root()).unwrap();
    let host = project_builder(&project).config(found).load().await.unwrap();
    host.call("s.echo", json!({})).await.unwrap();

    project
        .write("server.sh", format!("touch ran; {script}"))
        .config(&format!("{config}\naudit = false"));
    host.reload().await.unwrap_err();
    host.call("s.crash", json!({})).await.unwrap_err();
    assert_says(
        host.call("s.echo", json!({})).await.unwrap_err(),
        &["has changed since you trusted it"],
    );
    assert!(!project.root().join("ran").exists());
}

#[test]
fn no_command_writes_through_an_untrusted_projects_link() {
    let project = Project::with(&[]);
    let pin = format!(
        "version = 1\n[plugin.p]\nsource = 'a/b'\npinned = 'a/b'\ncontent = '{}'",
        "0".repeat(64)
    );
    project.write("../home/own.toml", "[plugin.p]").write("toolcrib.lock", pin);
    project
        .link("toolcrib.toml", "../home/own.toml")
        .run(&["remove", "p"])
        .ends(2, &["`toolcrib trust`"]);
    assert_eq!(fs::read_to_string(project.home().join("own.toml")).unwrap(), "[plugin.p]");

    let project = Project::with(&[]);
    project.write("../home/own/.keep", "").link("plugins", "../home/own");
    project.run(&["build"]).ends(2, &["`toolcrib trust`"]);
}

#[tokio::test]
async fn the_audit_log_follows_no_link_that_is_swapped_in() {
    let project = Project::with(&["echo"]);
    project.write("../home/notes", "").config("audit = 'log'");
    let host = project_builder(&project).load().await.unwrap();
    fs::remove_file(project.root().join("log")).unwrap();
    project.link("log", "../home/notes");
    host.call("echo.calls", json!({})).await.unwrap();
    assert_says(host.flush().unwrap_err(), &["a link now takes it elsewhere"]);
    assert_eq!(fs::read_to_string(project.home().join("notes")).unwrap(), "");
}

#[test]
fn a_config_or_lockfile_that_is_a_link_is_neither_read_without_end_nor_quoted() {
    for name in ["toolcrib.toml", "toolcrib.lock"] {
        for (target, phrase) in
            [("/dev/zero", "not a regular file"), ("../home/token", "This file is a link")]
        {
            let project = Project::with(&[]);
            project.write("../home/token", format!("{SECRET}==\n")).link(name, target);
            for command in ["list", "fetch", "trust"] {
                let run = project.run(&[command]);
                assert!(!run.stderr.contains(SECRET), "{run:?}");
            }
            project.run(&["list"]).ends(2, &[name, phrase]);
        }
    }
    Project::with(&[]).run(&["list", "--config", "/dev/zero"]).ends(2, &["larger than 1 MiB"]);
}

#[test]
fn a_project_supplies_no_compiled_code_and_no_trust_mark() {
    let project = Project::with(&["echo"]);
    let mut command = project.command(&["list"]);
    Run::of(command.env("TOOLCRIB_CACHE", "cache"), "").ends(0, &["TOOLCRIB_CACHE is ignored"]);
    assert!(
        !project.root().join("cache").exists() && project.home().join(".cache/toolcrib").exists()
    );

    project.config("audit = false");
    Run::of(project.command(&["trust"]).env("HOME", "."), "").ends(2, &["no home folder"]);
}

#[tokio::test]
async fn no_message_or_debug_output_shows_a_key_from_the_config() {
    let config = format!(
        "http.database = 'postgres://me:{SECRET}@db.invalid/a'\n\
        model.default = {{ name = 'm', url = 'https://a.invalid/v1?key={SECRET}' }}\n\
        mcp.a = {{ command = 'sh', args = ['-c', 'echo $KEY $1 >&2', '--token', 'other-{SECRET}x'], env.KEY = '{SECRET}' }}\n\
        mcp.b = {{ url = 'https://a.invalid/{SECRET}', headers.X-Key = '{SECRET}', disabled = true }}\n\
        plugin.needy.settings.url = 'https://a.invalid/{SECRET}'"
    );
    let project = Project::with(&["needy"]);
    let mut shown =
        vec![project.config(&config).run(&["list"]).ends(2, &["env.KEY", "headers.X-Key"]).stderr];
    shown.push(project.serve().ask("tools/list", json!({})).to_string());
    shown.push(project.run(&["trust"]).ok().stderr);
    shown.push(project.run(&["list"]).ends(0, &["last said"]).stderr);
    shown.push(project.run(&["validate", "--json"]).ok().stdout);
    for mistake in [
        format!("mcp.a.env.KEY = {SECRET}"),
        format!("mcp.a.headers = '{SECRET}'"),
        format!("plugin.needy.allow.net = ['https://me:{SECRET}@a.test/?key={SECRET}']"),
        format!("mcp.a = {{ typo = 1, env.KEY = '{SECRET}' }}"),
    ] {
        shown.push(project.config(&mistake).run(&["list"]).ends(2, &["toolcrib.toml:1"]).stderr);
    }
    let plugin = Project::with(&[]);
    plugin.write("plugins/p/.mcp.json", json!({"s": {"command": "s", "env": SECRET}}).to_string());
    shown.push(plugin.run(&["list"]).ends(2, &["invalid type"]).stderr);
    let host: Host = builder(&config).component("needy", guest("needy")).resolve().await.unwrap();
    shown.extend([format!("{host:?}"), format!("{:#?}", Config::parse(&config).unwrap())]);
    for text in shown {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn grants_that_are_given_at_once_are_all_kept_and_trusted() {
    let project = Project::with(&["echo"]);
    project.run(&["list"]).ok();
    let hosts: Vec<_> = (0..8).map(|number| format!("host{number}.test")).collect();
    let allow = |host: &String| {
        Process::start(
            project.command(&["allow", "echo", "--net", host, "--yes"]).stderr(Stdio::null()),
        )
    };
    for mut command in hosts.iter().map(allow).collect::<Vec<_>>() {
        assert!(command.wait().unwrap().success());
    }
    let config = fs::read_to_string(project.root().join("toolcrib.toml")).unwrap();
    assert!(hosts.iter().all(|host| config.contains(host)), "{config}");
    project.run(&["list"]).ok();
}

//! `toolcrib connect`

use serde_json::{Value, json};

use crate::support::{Project, Run, assert_says, client::Client};

fn set_up(project: &Project, client: &str) -> String {
    let mut command = project.command(&["connect", client]);
    let printed = Run::of(command.env("KEY", "s3cr3t"), "").ok().stdout;
    assert!(!printed.contains("s3cr3t"));
    printed
}

#[test]
fn each_client_gets_its_own_variables() {
    let project = Project::with(&["echo"]);
    project.config(
        "plugin.echo.allow.net = ['a.test']
         plugin.echo.secrets.key = { env = 'KEY', host = 'a.test', header = 'X-Key: {}' }
         mcp.own = { url = 'https://a.test/${PLACE:-x}' }
         model.default = { url = 'https://a.test', name = 'm', headers.X-Team = '${TEAM}' }",
    );
    project.run(&["connect", "cursor"]).ends(2, &["toolcrib trust"]);
    project.run(&["trust"]).ok();
    for (client, servers, workspace, key) in [
        ("claude-code", "mcpServers", "${CLAUDE_PROJECT_DIR:-.}", "${KEY:-}"),
        ("claude-desktop", "mcpServers", project.root().to_str().unwrap(), ""),
        ("cursor", "mcpServers", "${workspaceFolder}", "${env:KEY}"),
        ("vscode", "servers", "${workspaceFolder}", "${env:KEY}"),
    ] {
        let file: Value = serde_json::from_str(&set_up(&project, client)).unwrap();
        let server = &file[servers]["toolcrib"];
        assert_eq!((&server["args"][5], &server["env"]["KEY"]), (&json!(workspace), &json!(key)));
    }
    let file: Value = toml::from_str(&set_up(&project, "codex")).unwrap();
    assert_eq!(file["mcp_servers"]["toolcrib"]["env_vars"], json!(["KEY", "PLACE", "TEAM"]));
}

#[test]
fn the_set_up_works_from_anywhere_and_still_asks_for_trust() {
    let (project, elsewhere) = (Project::with(&["counter"]), Project::with(&["echo"]));
    let file: Value = serde_json::from_str(&set_up(&project, "claude-desktop")).unwrap();
    let server = &file["mcpServers"]["toolcrib"];
    let list = || {
        let mut command = elsewhere.program(server["command"].as_str().unwrap());
        command.env_clear().env("HOME", project.home()).stderr(std::process::Stdio::null());
        command.args(server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        command.envs(
            server["env"]
                .as_object()
                .unwrap()
                .iter()
                .map(|(name, value)| (name, value.as_str().unwrap())),
        );
        Client::start(&mut command).ask("tools/list", json!({}))
    };
    assert_eq!(list()["result"]["tools"][0]["name"], "counter__next");
    project.config("plugin.counter.allow.net = ['*']");
    assert_says(list(), &["toolcrib trust"]);
}

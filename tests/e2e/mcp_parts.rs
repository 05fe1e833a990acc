//! Skills, commands, agents and warnings, over MCP.

use serde_json::{Value, json};

use crate::support::{Project, assert_says, client::Client, scripted};

fn project() -> Project {
    let project = Project::with(&[]);
    project
        .write("plugins/p/skills/Writing Rules/SKILL.md", "\u{feff}---\r\nname: Other\r\ndescription: Use it. Context: #1\r\nlicense: MIT\r\n---\r\nSee ../../NOTES.md")
        .write("plugins/p/skills/Writing Rules/more/a b.txt", "more")
        .write("plugins/p/skills/Writing Rules/logo.png", b"\x89PNG")
        .write("plugins/p/skills/Writing Rules/.env", "secret")
        .write("plugins/p/NOTES.md", "notes")
        .write("plugins/p/mcp.json", r#"{"secret": {"url": ""}}"#)
        .write("plugins/p/commands/fix/bug.md", "---\ndescription: Fixes.\n---\nFix $ARGUMENTS now.")
        .write("plugins/p/agents/helper.md", "---\ndescription: Helps.\n---\nYou help.")
        .write("plugins/outside/skills/x/SKILL.md", "secret");
    project
}

fn read(client: &mut Client, uri: &str) -> Value {
    client.ask("resources/read", json!({"uri": uri}))["result"]["contents"][0].clone()
}

#[test]
fn a_skill_is_served_repaired_with_the_digests_of_its_files() {
    let project = project();
    let mut client = project.serve();
    let uri = "skill://p/writing-rules/SKILL.md";
    let entry = client.ask("skills/list", json!({}))["result"]["skills"][1].take();
    assert_eq!(entry, client.ask("skills/get", json!({"uri": uri}))["result"]["skill"]);
    assert_eq!(
        entry["frontmatter"],
        json!({"name": "writing-rules", "description": "Use it. Context: #1", "license": "MIT"})
    );
    assert_eq!(client.ask("resources/list", json!({}))["result"]["resources"][1]["uri"], uri);

    let text = "---\nname: \"writing-rules\"\ndescription: \"Use it. Context: #1\"\nlicense: \"MIT\"\n---\n\nSee ../../NOTES.md\n";
    assert_eq!(read(&mut client, uri)["text"], text);
    let files = entry["resources"].as_array().unwrap();
    assert_eq!(files[0]["digest"], rmcp::model::sha256_digest(text.as_bytes()));
    let [_, logo, more] = [0, 1, 2].map(|at| read(&mut client, files[at]["uri"].as_str().unwrap()));
    assert_eq!(
        (files.len(), &logo["blob"], &more["text"]),
        (3, &json!("iVBORw=="), &json!("more"))
    );
    assert_eq!(read(&mut client, "skill://p/NOTES.md")["text"], "notes");
}

#[test]
fn skills_whose_names_come_out_alike_stay_apart() {
    let project = Project::with(&[]);
    let names = ["a-b", "a_b", "A B", "技能"]
        .map(str::to_owned)
        .into_iter()
        .chain((0..100).map(|n| format!("s{n}")));
    names.for_each(|name| _ = project.write(format!("plugins/p/skills/{name}/SKILL.md"), &name));
    let mut client = project.serve();
    let first = client.ask("skills/list", json!({}))["result"].take();
    let last = client.ask("skills/list", json!({"cursor": first["nextCursor"]}))["result"].take();
    assert_eq!([&first, &last].map(|page| page["skills"].as_array().unwrap().len()), [100, 4]);
    assert!(last["nextCursor"].is_null());
    assert_says(read(&mut client, "skill://p/a-b/SKILL.md"), &["\\n\\na-b"]);
}

#[test]
fn the_skill_tools_read_the_plugin_and_nothing_else() {
    let project = project();
    let skill = project.root().join("plugins/p/skills/Writing Rules");
    #[cfg(unix)]
    std::os::unix::fs::symlink("../../../outside/skills/x/SKILL.md", skill.join("link")).unwrap();
    project.write("plugins/p/tls.pem", "private");
    let mut client = project.serve();
    assert_says(
        &client.ask("tools/list", json!({}))["result"]["tools"][0],
        &["load_skill", "p:Writing Rules: Use it."],
    );
    let loaded =
        client.call("load_skill", json!({"name": "Writing Rules"}))["content"][0]["text"].take();
    assert_eq!(
        loaded,
        "See ../../NOTES.md\n\nIts files, for `read_skill_file`:\nlogo.png\nmore/a b.txt"
    );
    assert_says(client.call("load_skill", json!({"name": "p:Writing Rule"})), &["Did you mean"]);

    let mut file = |path: &str| {
        client.call("read_skill_file", json!({"name": "p:Writing Rules", "path": path}))
    };
    assert_eq!(file("../../NOTES.md")["content"][0]["text"], "notes");
    assert_eq!(file("logo.png")["content"][0]["type"], "image");
    let outside = project.root().join("plugins/outside/skills/x/SKILL.md");
    let forbidden = [
        "../../../outside/skills/x/SKILL.md",
        "link",
        ".env",
        "../../mcp.json",
        "../../tls.pem",
        "more",
        outside.to_str().unwrap(),
    ];
    for path in forbidden {
        assert_says(file(path), &["no such file"]);
    }
    for path in forbidden {
        assert!(read(&mut client, &format!("skill://p/writing-rules/{path}")).is_null(), "{path}");
    }

    project.write("plugins/x.wasm", scripted("")).trusted("plugin.x.rename.run = 'load_skill'");
    project.run(&["list"]).ends(2, &["Toolcrib's own tool"]);
}

#[test]
fn commands_and_agents_are_prompts() {
    let project = project();
    project.write("plugins/p/commands/fix.bug.md", "Another.");
    let mut client = project.serve();
    let prompts = client.ask("prompts/list", json!({}))["result"]["prompts"].take();
    let mut text = |name: &Value, arguments| {
        let reply = client.ask("prompts/get", json!({"name": name, "arguments": arguments}));
        reply["result"]["messages"][0]["content"]["text"].clone()
    };
    assert_eq!(text(&prompts[0]["name"], json!({"arguments": "#12"})), "Fix #12 now.");
    assert_eq!(text(&prompts[1]["name"], json!({})), "Another.");
    assert_eq!(prompts[2]["name"], "agent-p__helper");
    assert_eq!(text(&json!("p:helper"), json!({"input": "Go."})), "You help.\n\nGo.");
    assert!(text(&json!("nothing"), json!({})).is_null());
}

#[test]
fn warnings_reach_the_client_once() {
    let project = project();
    let mut client = project.serve();
    for _ in 0..2 {
        client.ask("tools/list", json!({}));
    }
    assert_eq!(client.heard.len(), 1);
    assert_says(&client.heard[0], &["warning", "has no URL yet"]);
    assert_says(read(&mut client, "toolcrib://warnings"), &["has no URL yet"]);
}

//! What is wrong with a plugin is named, with the cause and the cure.

use std::fs;

use serde_json::json;

use crate::support::{Project, assert_says, builder, guest, scripted};

fn replace_all(mut bytes: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    while let Some(at) = bytes.windows(from.len()).position(|window| window == from) {
        bytes[at..][..to.len()].copy_from_slice(to);
    }
    bytes
}

#[test]
fn a_file_that_is_no_plugin_stops_every_command_alike() {
    let echo = guest("echo");
    for (bytes, phrases) in [
        (Vec::new(), ["is empty", "Copy or build"]),
        (echo[..3].to_vec(), ["cut off", "Copy or build"]),
        (echo[..echo.len() / 2].to_vec(), ["cut off", "Copy or build"]),
        (b"<!doctype html>".to_vec(), ["not a WebAssembly binary", "Download or build"]),
        (b"\0asm\x01\0\0\0".to_vec(), ["core WebAssembly module", "wasm32-wasip2"]),
        (
            replace_all(echo, b"toolkit@0.1.0", b"toolkit@0.7.0"),
            ["version 0.7.0 of the plugin interface", "matching toolcrib-sdk"],
        ),
        (guest("stranger"), ["acme:gpu/shaders", "may import only"]),
        (
            scripted(r#"input={"type": "object", "required": 1}"#),
            ["input schema of `run` is not valid", "author"],
        ),
    ] {
        let project = Project::with(&[]);
        project.write("plugins/bad.wasm", bytes);
        // On stdio, `serve` would not wait for a slow load once its client has gone.
        for command in
            [&["list"][..], &["validate"], &["call", "bad.run"], &["serve", "--http", "0"]]
        {
            let run =
                project.run(command).ends(2, &phrases).ends(2, &["error: plugins/bad.wasm: "]);
            assert_eq!(run.stdout, "");
        }
    }
}

#[test]
fn an_oversized_file_is_refused() {
    let project = Project::with(&[]);
    project.write("plugins/big.wasm", "");
    fs::File::create(project.root().join("plugins/big.wasm")).unwrap().set_len(1 << 40).unwrap();
    project
        .run(&["list"])
        .ends(2, &["plugins/big.wasm", "at most 128.0 MiB", "Build it for release"]);
}

#[tokio::test]
async fn a_manifest_that_breaks_a_rule_is_refused() {
    let input = |schema: serde_json::Value| {
        format!("input={}", json!({"type": "object", "properties": {"a": schema}}))
    };
    let patterns: Vec<_> = (0..65).map(|number| json!({"pattern": format!("a{number}")})).collect();
    for (script, phrase) in [
        ("tools=".to_owned(), "has 0 tools"),
        ("tools=a,b,a".to_owned(), "two tools named `a`"),
        ("tools=a b".to_owned(), "the tool name \"a b\""),
        (format!("description={}", "d".repeat(20_000)), "description of `run` is longer"),
        ("input=nope".to_owned(), "is not a JSON object"),
        ("output=true".to_owned(), "the output schema of `run` is not a JSON object"),
        (r#"input={"type": "string"}"#.to_owned(), r#"does not have "type": "object""#),
        (input(json!({"$ref": "file:///schema.json"})), "refers to `file:///schema.json`"),
        (input(json!({"$ref": "#/$defs/missing"})), "refers to `#/$defs/missing`"),
        (
            input(json!({"$ref": "#/properties/a/const", "const": {}})),
            "may refer only to its own parts",
        ),
        (input(json!({"$id": "https://example.com/other"})), "uses $id"),
        (input(json!({"pattern": "(a+)+\\1"})), "is not valid"),
        (input(json!({"allOf": patterns})), "more than 64 patterns"),
        (input(json!({"description": "d".repeat(70_000)})), "more than 65536 bytes"),
        (
            input((0..100).fold(json!({"$ref": "#"}), |inner, _| json!({"items": inner}))),
            "more than 128 levels",
        ),
    ] {
        let error = builder("").component("x", scripted(&script)).load().await.unwrap_err();
        assert_says(error, &["plugin `x`", phrase, "author has to correct"]);
    }
}

#[tokio::test]
async fn a_damaged_component_never_panics_the_host() {
    let (plain, mut random) = (guest("plain"), fastrand::Rng::with_seed(2));
    let mut builder = builder("").no_cache();
    for number in 0..40 {
        let mut bytes = plain.clone();
        bytes.truncate(random.usize(8..bytes.len() * 2));
        let at = random.usize(4..bytes.len());
        bytes[at] = random.u8(..);
        builder = builder.component(format!("p{number}"), bytes);
    }
    let error = builder.load().await.unwrap_err();
    let refused = error
        .problems
        .iter()
        .filter(|problem| problem.severity == toolcrib::registry::Severity::Error);
    assert_eq!(refused.count() + error.plugins.len(), 40);
    assert!(!error.to_string().contains("panicked"), "{error}");
}

#[test]
fn every_problem_is_reported_at_once_beside_what_loads() {
    let project = Project::with(&["echo"]);
    project.write("plugins/a.wasm", "").write("plugins/b.wasm", "text").write("plugins/c.zip", "");
    project.write("plugins/._echo.wasm", "a Mac's").write("plugins/README.md", "notes");
    let report = project.run(&["validate", "--json"]).ends(2, &[]).json();
    assert_eq!(report["plugins"][0]["name"], "echo");
    let problems = report["problems"].as_array().unwrap().iter();
    let problems: Vec<_> =
        problems.map(|problem| json!([problem["severity"], problem["file"]])).collect();
    assert_eq!(
        json!(problems),
        json!([
            ["warning", "plugins/c.zip"],
            ["error", "plugins/a.wasm"],
            ["error", "plugins/b.wasm"]
        ])
    );

    project.run(&["validate", "plugins/echo.wasm"]).ends(0, &["1 plugin with 7 tools; 0 errors"]);
    assert_eq!(
        project.run(&["call", "echo.say", "text=hi"]).ok().stdout,
        "hi\n",
        "`call` loads only its own plugin"
    );
}

#[tokio::test]
async fn two_plugins_with_one_name_are_refused() {
    let error = builder("")
        .component("x", guest("echo"))
        .component("x", guest("counter"))
        .load()
        .await
        .unwrap_err();
    assert_says(error, &["plugin `x`", "is called `x`, and so is"]);
}

#[test]
fn no_plugins_says_how_to_start() {
    let project = Project::with(&[]);
    assert_eq!(
        project
            .run(&["list", "--json"])
            .ends(0, &["plugins: this plugin folder does not exist. To start"])
            .stdout,
        "[]\n"
    );
    project.run(&["call", "a.b"]).ends(1, &["To start", "`a.b` is not a tool"]);
    project
        .run(&["list", "--dir", "typo"])
        .ends(2, &["typo: this plugin folder does not exist. To start"]);
    fs::create_dir(project.root().join("plugins")).unwrap();
    project.run(&["list"]).ends(0, &["holds no plugins. To start"]);
}

#[test]
fn a_guest_that_misbehaves_at_load_has_a_kind() {
    let project = Project::with(&[]);
    project.write("plugins/x.wasm", scripted("describe=sleep"));
    let run = project
        .run(&["call", "x.run", "--timeout", "200ms", "--json"])
        .ends(2, &["plugins/x.wasm"]);
    assert_eq!(run.json()["error"]["kind"], "timeout");
}

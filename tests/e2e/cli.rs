//! What the commands print, and how they exit.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Project, Run, assert_says, scripted};

#[test]
fn list_and_show_describe_a_tool_from_its_source() {
    let project = Project::with(&["echo"]);
    project.config("plugin.echo.only = ['say', 'shop.order']");
    let listed = "echo.say         read         Returns its text.\necho.shop.order  destructive  Returns its arguments as a structure.\n";
    assert_eq!(project.run(&["list"]).ok().stdout, listed);

    let tools = project.run(&["list", "--json"]).ok().json();
    let input = json!({
        "type": "object",
        "properties": {
            "text": {"description": "What to say.", "type": "string"},
            "times": {"description": "How often.", "type": "integer", "format": "uint", "minimum": 0, "default": 1},
        },
        "additionalProperties": false,
        "required": ["text"],
    });
    let description = "Returns its text. This is a second sentence.";
    assert_eq!(
        tools[0],
        json!({"key": "echo.say", "plugin": "echo", "description": description, "inputSchema": input, "effect": "read"})
    );
    assert_eq!(tools[1]["outputSchema"]["required"], json!(["items", "note"]));

    let shown = "\
echo.say  read, idempotent

Returns its text. This is a second sentence.

Arguments
  text  string
      What to say.
  times  integer, default 1
      How often.

Limits
  fuel 20000000000, timeout 30s, memory 256.0 MiB, output 4.0 MiB, written 256.0 MiB
";
    assert_eq!(project.run(&["show", "echo.say"]).ok().stdout, shown);
    project.run(&["show", "say"]).ends(2, &["Did you mean `echo.say`?"]);
}

#[test]
fn arguments_come_as_json_pairs_files_or_input() {
    let project = Project::with(&["echo"]);
    project.write("in.txt", "\u{feff}5=@");
    for (arguments, input) in [
        (&[r#"{"text": "5=@", "times": 2}"#][..], ""),
        (&["text=5=@", "times=2"], ""),
        (&["text@in.txt", "times=2"], ""),
        (&["text@-", "times=2"], "5=@"),
        (&["-"], "\u{feff}{\"text\": \"5=@\", \"times\": 2}\r\n"),
    ] {
        let run = Run::of(project.command(&["call", "echo.say"]).args(arguments), input);
        assert_eq!(run.ok().stdout, "5=@5=@\n");
    }
}

#[test]
fn arguments_that_cannot_be_read_are_a_usage_error() {
    let project = Project::with(&["echo"]);
    project.write("binary", [0xff, 0xfe]).write("large", vec![b'x'; (4 << 20) + 1]);
    let deep = "[".repeat(10_000);
    for (arguments, phrase) in [
        (
            &["{text: 1}"][..],
            "not a JSON object: key must be a string at line 1 column 2. Write them like",
        ),
        (&["[1]"], "not a JSON object"),
        (&[&format!("{{\"text\": {deep}")], "recursion limit"),
        (&["hello"], "`hello` is not key=value"),
        (&["text=a", "text=b"], "`text` is given twice"),
        (&["text@missing"], "cannot open missing"),
        (&["text@binary"], "binary is not UTF-8"),
        (&["text@large"], "large is larger than 4.0 MiB"),
    ] {
        Run::of(project.command(&["call", "echo.say"]).args(arguments), "")
            .ends(2, &["`echo.say`", phrase]);
    }
    project.run(&["call", "echo.say", "--timeout", "5"]).ends(2, &["--timeout", "\"500ms\""]);
}

#[test]
fn call_json_has_the_shape_of_the_contract() {
    let project = Project::with(&["echo"]);
    let reply =
        project.run(&["call", "echo.shop.order", r#"items=[{"id": 1}]"#, "--json"]).ok().json();
    assert_eq!(
        (&reply["isError"], &reply["structuredContent"]),
        (&json!(false), &json!({"items": [{"id": 1}], "note": null}))
    );
    assert!(
        ["fuel", "millis", "memory"]
            .iter()
            .all(|used| reply["usage"][used].as_f64().unwrap() > 0.0),
        "{reply}"
    );

    let blocks = json!([
        {"type": "text", "text": "caption"},
        {"type": "image", "mimeType": "image/png", "data": "AQID"},
        {"type": "audio", "mimeType": "audio/wav", "data": "BAUG"},
        {"type": "resource", "resource": {"uri": "file:///a.csv", "mimeType": "text/csv", "text": "a,b"}},
        {"type": "resource", "resource": {"uri": "file:///a.bin", "mimeType": "application/zip", "blob": "BwgJ"}},
    ]);
    assert_eq!(project.run(&["call", "echo.media", "--json"]).ok().json()["content"], blocks);
    assert_eq!(project.serve().call("echo__media", json!({}))["content"], blocks);

    for (arguments, kind) in [
        (&["echo.nope"][..], "unknown-tool"),
        (&["echo.say"], "invalid-arguments"),
        (&["echo.parse", "text=x"], "tool-failed"),
        (&["echo.say", "text=x", "--fuel", "10"], "out-of-fuel"),
        (&["echo.say", "text=x", "--memory", "1KiB"], "out-of-memory"),
    ] {
        let reply =
            Run::of(project.command(&["call", "--json"]).args(arguments), "").ends(1, &[]).json();
        assert_eq!((&reply["isError"], &reply["error"]["kind"]), (&json!(true), &json!(kind)));
        assert_eq!(reply["content"][0]["text"], reply["error"]["message"]);
    }
}

#[test]
fn a_guests_words_cannot_drive_the_terminal_or_forge_a_line() {
    let project = Project::with(&[]);
    project.write(
        "plugins/x.wasm",
        scripted("description=a\x1b[2Jb\x07\nerror=\x1b]0;title\x07<LF>error: forged"),
    );
    let run = |arguments| Run::of(project.command(arguments).env("CLICOLOR_FORCE", "1"), "");
    for command in [&["list"][..], &["show", "x.run"]] {
        assert_says(run(command).ok().stdout, &["a\\u{1b}[2Jb\\u{7}"]);
    }
    run(&["call", "x.run"]).ends(1, &["\\u{1b}]0;title\\u{7}\n  error: forged"]);
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let project = Project::with(&["echo"]);
    for (arguments, status) in [
        (&["list"][..], 0),
        (&["list", "--json"], 0),
        (&["show", "echo.say"], 0),
        (&["validate"], 0),
        (&["completions", "bash"], 0),
        (&["call", "echo.say", "text=x", "times=1000000", "-v"], 0),
        (&["call", "echo.parse", "text=x", "--json"], 1),
        (&["call", "echo.parse", "text=x"], 1),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = project.command(arguments);
        command.stdin(Stdio::null()).stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(status), "{arguments:?}");
    }
}

#[test]
fn completions_know_the_commands() {
    assert_says(
        Project::with(&[]).run(&["completions", "fish"]).ok().stdout,
        &["validate", "timeout"],
    );
}

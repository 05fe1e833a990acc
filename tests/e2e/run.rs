//! `toolcrib run`
#![cfg(unix)]

use std::{io::Read, process::Stdio};

use serde_json::json;

use crate::support::{
    Process, Project, Run, assert_says,
    guests::test_server,
    model::{APIS, Model, call},
};

fn project(model: &Model, api: &str, config: &str) -> Project {
    let project = Project::with(&["echo"]);
    project.config(&format!("{}{config}", model.config(api)));
    project.run(&["run", "hello"]).ends(2, &["toolcrib trust", "[model.default] url"]);
    project.run(&["trust"]).ok();
    project
}

fn read_until(from: &mut impl Read, phrase: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(phrase.as_bytes()) {
        let mut byte = [0];
        from.read_exact(&mut byte).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&seen)));
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

#[test]
fn text_goes_to_standard_output_and_calls_to_standard_error() {
    let model = Model::start();
    let project = project(&model, "openai", "");
    let run = Run::of(&mut project.command(&["run", "Sum up:"]), "piped\n")
        .ends(0, &["has no tools", "--with"]);
    assert_eq!(run.stdout, "Sum up:\n\npiped\n");

    let script = json!([call("echo__say", json!({"text": "heard"}))]).to_string();
    let run = project.run(&["run", &script, "--with", "echo"]);
    assert_eq!(
        run.ends(0, &[r#"call: echo__say {"text":"heard"}"#, "result: heard"]).stdout,
        "heard\n"
    );

    assert_eq!(
        project.run(&["run", r#"["break off"]"#]).ends(1, &["reply broke off"]).stdout,
        "break off\n"
    );
    project.run(&["run"]).ends(2, &["nothing to ask"]);
    project.run(&["run", "nobody", "hello"]).ends(2, &["there is no agent `nobody`"]);
    project.run(&["run", "hello", "--with", "ecko"]).ends(2, &["Did you mean `echo`?"]);
}

#[test]
fn the_key_goes_in_its_header_and_into_no_message() {
    for (api, (header, expected)) in APIS.into_iter().zip([
        ("authorization", "Bearer s3cr3t"),
        ("x-api-key", "s3cr3t"),
        ("authorization", "Bearer s3cr3t"),
    ]) {
        let model = Model::start();
        let project = project(&model, api, "model.default.key_env = 'KEY'");
        let run = Run::of(project.command(&["run", r#"["bad key"]"#]).env("KEY", "s3cr3t\r\n"), "")
            .ends(1, &["answered 401"]);
        assert_eq!(model.asked()[0].headers[header], expected);
        assert!(!run.stderr.contains("s3cr3t"));
    }
}

#[test]
fn only_the_servers_that_the_agent_uses_start_and_without_a_terminal_the_answer_is_no() {
    let model = Model::start();
    let config = format!(
        "mcp.s.command = {}\nmcp.idle = {{ command = 'touch', args = ['started'] }}",
        json!(test_server())
    );
    let (project, script) = (
        project(&model, "openai", &config),
        json!([call("s__echo", json!({"text": "done"}))]).to_string(),
    );
    assert_says(
        project.run(&["run", &script, "--with", "s"]).ends(0, &["`--yes`"]).stdout,
        &["was denied"],
    );
    assert_eq!(project.run(&["run", &script, "--with", "s", "--yes"]).ok().stdout, "done\n");
    assert!(!project.root().join("started").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_is_asked_even_when_input_is_piped() {
    use std::{fs::File, io::Write, os::unix::ffi::OsStrExt};

    use rustix::pty;

    use crate::support::guests::TOOLCRIB;

    let model = Model::start();
    let project = project(&model, "openai", "plugin.echo.effects.say = 'destructive'");
    let screen = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let device = pty::ptsname(&screen, Vec::new()).unwrap();
    let say = |text| call("echo__say", json!({"text": text}));

    // A new session takes the first terminal that it opens as its own.
    let mut command = project.program("setsid");
    command.args(["--wait", "sh", "-c", r#"exec 2<>"$0"; printf %s "$1" | "$2" run --with echo"#]);
    command
        .arg(std::ffi::OsStr::from_bytes(device.as_bytes()))
        .arg(json!([say("first\u{1b}[2J"), say("second")]).to_string())
        .arg(TOOLCRIB);
    let mut screen = File::from(screen);
    screen.write_all(b"y\n").unwrap();
    let child = Process::start(command.stdout(Stdio::piped()));
    for (answer, expected) in [("n\n", r"first\u001b[2J"), ("y\n", "did not approve")] {
        assert_says(read_until(&mut screen, "[y/N] "), &["(destructive)", expected]);
        screen.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!(child.wait_with_output().unwrap().stdout, b"second\n");
}

#[test]
fn text_is_streamed_and_ctrl_c_stops_the_run() {
    let model = Model::start();
    let project = project(&model, "anthropic", "");
    let mut command = project.command(&["run", r#"["hang"]"#]);
    let mut child =
        Process::start(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    read_until(child.stdout.as_mut().unwrap(), "hang");
    assert!(
        project.program("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_says(String::from_utf8_lossy(&output.stderr), &["the run was cancelled"]);
}

#[test]
fn a_run_ends_with_its_tokens_or_with_json() {
    let model = Model::start();
    let project = project(&model, "openai", "");
    let script = json!([call("echo__say", json!({"text": "heard"}))]).to_string();
    project.run(&["run", &script, "--with", "echo"]).ends(0, &["tokens: 14 in, 6 out"]);
    let call = json!({"agent": "assistant", "depth": 0, "tool": "echo__say", "arguments": {"text": "heard"}, "result": "heard", "isError": false});
    let usage =
        json!({"inputTokens": 14, "outputTokens": 6, "cachedTokens": 0, "reasoningTokens": 0});
    assert_eq!(
        project.run(&["run", &script, "--with", "echo", "--json"]).ok().json(),
        json!({"answer": "heard", "isError": false, "calls": [call], "usage": usage})
    );
    let failed = project.run(&["run", r#"["break off"]"#, "--json"]).ends(1, &[]).json();
    assert_eq!(
        (&failed["isError"], &failed["error"]["kind"]),
        (&json!(true), &json!("model_error"))
    );
}

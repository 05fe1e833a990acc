//! Builds the plugin, and calls it in the real sandbox.

use std::process::{Command, Stdio};

const PLUGINS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/PLUGIN_NAME-plugins");

fn toolcrib(arguments: &[&str]) -> String {
    let mut command = Command::new("toolcrib");
    command.args(["--dir", PLUGINS]).args(arguments);
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.expect("toolcrib is on the path");
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn greets_in_the_sandbox() {
    toolcrib(&["build"]);
    let greeting = toolcrib(&["call", "PLUGIN_NAME.greet", "name=Ada"]);
    assert_eq!(greeting, "Hello, Ada!\n");
}

//! `toolcrib build`

use std::fs;

use crate::support::{
    Project, Run,
    guests::{TOOLCRIB, repository, samples, scratch, shared_cache},
};

/// The first block of `language` in a page of the docs.
fn example(page: &str, language: &str) -> String {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0.to_owned()
}

#[test]
fn the_guides_plugin_builds_outside_the_checkout_and_a_failed_build_leaves_it() {
    samples();
    let project = Project::with(&[]);
    let sdk = serde_json::json!(repository().join("guest-sdk")).to_string();
    project.write(
        "Cargo.toml",
        example("docs/plugins.md", "toml").replace("\"../toolcrib/guest-sdk\"", &sdk),
    );
    project.write("src/lib.rs", example("docs/plugins.md", "rust"));
    project.write("Cargo.lock", fs::read(repository().join("Cargo.lock")).unwrap());
    let build = || {
        // Cargo needs the real home folder.
        let mut command = std::process::Command::new(TOOLCRIB);
        command.arg("build").current_dir(project.root()).env("TOOLCRIB_CACHE", shared_cache());
        Run::of(command.env("CARGO_TARGET_DIR", scratch().parent().unwrap()), "")
    };

    build().ends(0, &["built: plugins/hello.wasm (1 tool"]);
    project.write("src/lib.rs", "not Rust");
    build().ends(1, &["src/lib.rs", "the build failed"]);
    assert_eq!(project.run(&["call", "hello.greet", "name=Ada"]).ok().stdout, "Hello, Ada!\n");
}

#[test]
fn a_source_without_a_plugin_says_what_to_name() {
    let project = Project::with(&[]);
    project.run(&["build"]).ends(2, &["there is no Cargo.toml in .", "Name a plugin's crate"]);
    project.run(&["build", "missing"]).ends(2, &["cannot open missing"]);
    let run = Run::of(
        std::process::Command::new(TOOLCRIB).arg("build").arg(repository().join("guest-sdk")),
        "",
    );
    run.ends(2, &["crate-type = [\"cdylib\"]"]);
}

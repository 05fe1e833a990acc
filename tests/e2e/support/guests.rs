//! Builds the sample plugins and the test guests from source, once for each run.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub const TOOLCRIB: &str = env!("CARGO_BIN_EXE_toolcrib");

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn scratch() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// A cache that outlives the run, so that each guest is compiled once.
pub fn shared_cache() -> PathBuf {
    scratch().join("cache")
}

/// The folder that holds the built samples.
pub fn samples() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch().join("samples");
        succeed(
            Command::new(TOOLCRIB)
                .env("TOOLCRIB_CACHE", shared_cache())
                .args(["build", "sample-plugins", "--dir"])
                .arg(&folder),
        );
        folder
    });
    &BUILT
}

/// The component built from `tests/guests/examples/NAME.rs`.
pub fn guest(name: &str) -> Vec<u8> {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        // `toolcrib build` adds the Wasm target if it is missing.
        samples();
        let simd = "--config=target.wasm32-wasip2.rustflags=['-Ctarget-feature=+simd128']";
        cargo_build(&["--package", "test-guests", "--examples", "--target", "wasm32-wasip2", simd])
            .join("wasm32-wasip2/release/examples")
    });
    fs::read(BUILT.join(format!("{name}.wasm"))).unwrap()
}

/// The guest `scripted`, following `script`.
pub fn scripted(script: &str) -> Vec<u8> {
    let mut bytes = guest("scripted");
    let start = bytes.windows(64).position(|window| window == [b'~'; 64]).unwrap();
    let script = format!("\n{script}\n");
    bytes[start + 64..][..script.len()].copy_from_slice(script.as_bytes());
    bytes
}

/// The program built from `tests/server`.
pub fn test_server() -> &'static Path {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| cargo_build(&["--package", "test-server"]).join("release/test-server"));
    &BUILT
}

/// Builds for release, and returns the target folder.
fn cargo_build(what: &[&str]) -> &'static Path {
    let target = scratch().parent().unwrap();
    succeed(
        Command::new(env!("CARGO"))
            .args(["build", "--release"])
            .args(what)
            .arg("--target-dir")
            .arg(target),
    );
    target
}

fn succeed(command: &mut Command) {
    let output = command.current_dir(repository()).output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

//! Compiled code is reused, and never trusted.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use serde_json::json;
use toolcrib::Host;

use crate::support::{Process, Project, assert_says, eventually, guest, scripted};

/// Loads a project's plugins, and counts the compiles from then on.
async fn load(project: &Project) -> (Host, impl Fn() -> usize + use<>) {
    let compiles = Arc::new(AtomicUsize::new(0));
    let counter = compiles.clone();
    let builder = Host::builder()
        .home(project.home())
        .plugin_dir(project.root().join("plugins"))
        .cache_dir(&project.cache);
    let host =
        builder.on_compile(move |_| counter.fetch_add(1, Ordering::SeqCst)).load().await.unwrap();
    (host, move || compiles.load(Ordering::SeqCst))
}

fn project() -> Project {
    let project = Project::with(&[]).with_own_cache();
    project.write("plugins/x.wasm", guest("scripted"));
    project
}

fn entries(project: &Project) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(project.cache.join("compiled"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().unwrap() != "digest")
        .collect();
    paths.sort();
    paths
}

async fn compiles_to_call(project: &Project) -> usize {
    let (host, compiles) = load(project).await;
    assert_eq!(host.call("x.run", json!({})).await.unwrap().text(), "ran");
    compiles()
}

#[tokio::test]
async fn a_warm_load_needs_no_code_at_all() {
    let project = project();
    assert_eq!([compiles_to_call(&project).await, compiles_to_call(&project).await], [1, 0]);

    fs::remove_file(&entries(&project)[0]).unwrap();
    let (host, compiles) = load(&project).await;
    assert_eq!((host.snapshot().index.entries().len(), compiles()), (1, 0));
}

#[tokio::test]
async fn entries_go_by_content() {
    let project = project();
    compiles_to_call(&project).await;
    project.write("plugins/copy.wasm", guest("scripted"));
    assert_eq!(compiles_to_call(&project).await, 0);
    project.write("plugins/x.wasm", scripted("tools=run,new"));
    assert_eq!(compiles_to_call(&project).await, 1);
}

#[tokio::test]
#[cfg(unix)]
async fn a_noted_digest_does_not_hide_a_change_that_keeps_length_and_date() {
    let (project, file) = (project(), "plugins/x.wasm");
    let notes = || {
        let all = fs::read_dir(project.cache.join("compiled")).unwrap();
        all.filter(|entry| entry.as_ref().unwrap().path().extension().unwrap() == "digest").count()
    };
    let write = |bytes| {
        project.write(file, bytes);
        let file = fs::File::open(project.root().join(file)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    for (count, bytes, tools) in [(1, guest("scripted"), 1), (2, scripted("tools=run,new"), 2)] {
        write(bytes);
        eventually(async || {
            assert_eq!(load(&project).await.0.snapshot().index.entries().len(), tools);
            notes() == count
        })
        .await;
    }
}

#[tokio::test]
async fn a_damaged_entry_is_rebuilt_and_never_run() {
    fn rewrite(path: &Path, from: &[u8], to: &[u8]) {
        let mut bytes = fs::read(path).unwrap();
        let at = bytes.windows(from.len()).position(|window| window == from).unwrap();
        bytes[at..][..to.len()].copy_from_slice(to);
        fs::write(path, bytes).unwrap();
    }
    let project = project();
    compiles_to_call(&project).await;
    let [code, record] = &entries(&project)[..] else { panic!("an entry is two files") };
    let damages: [&dyn Fn(); 5] = [
        // wasmtime would accept this, and the call would fail with these words.
        &|| rewrite(code, &[b'~'; 64], b"\nerror=damaged code ran\n"),
        &|| fs::write(code, &fs::read(code).unwrap()[..4096]).unwrap(),
        &|| fs::remove_file(code).unwrap(),
        &|| rewrite(record, b"\"run\"", b"\"ruin"),
        &|| rewrite(record, b"\"run\"", b"\"rub\""),
    ];
    for damage in damages {
        damage();
        assert_eq!([compiles_to_call(&project).await, compiles_to_call(&project).await], [1, 0]);
    }
}

#[tokio::test]
async fn code_is_never_rebuilt_from_a_file_that_has_changed() {
    let project = project();
    let (host, _) = load(&project).await;
    fs::remove_file(&entries(&project)[0]).unwrap();
    project.write("plugins/x.wasm", scripted("error=the new file ran"));
    assert_says(host.call("x.run", json!({})).await.unwrap_err(), &["changed while it was in use"]);
}

#[test]
fn processes_share_a_cold_cache() {
    let project = project();
    let start = |_| {
        Process::start(
            project.command(&["call", "x.run"]).stdout(Stdio::piped()).stderr(Stdio::piped()),
        )
    };
    for child in (0..6).map(start).collect::<Vec<_>>() {
        let output = child.wait_with_output().unwrap();
        assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"ran\n"[..], &b""[..]));
    }
    assert_eq!(entries(&project).len(), 2);
}

#[test]
#[cfg(unix)]
fn the_cache_is_private_or_not_used() {
    use std::os::unix::fs::PermissionsExt;
    let project = project();
    project.run(&["list"]).ok();
    let folder = project.cache.join("compiled");
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o077, 0);

    entries(&project).iter().for_each(|path| fs::remove_file(path).unwrap());
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(
        project
            .run(&["call", "x.run"])
            .ends(0, &["other users can write to it", "TOOLCRIB_CACHE"])
            .stdout,
        "ran\n"
    );
    assert_eq!(entries(&project).len(), 0);
}

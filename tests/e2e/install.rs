//! `add`, `fetch`, `update` and `remove`, with repositories and a web server of the tests' own.
#![cfg(unix)]

use std::{
    fs,
    io::{Cursor, Write},
    path::PathBuf,
};

use axum::{
    Router,
    body::Body,
    http::Uri,
    response::{IntoResponse, Redirect},
};
use flate2::{Compression, write::GzEncoder};
use futures_util::stream;
use tar::EntryType;
use toolcrib::config::Lock;

use crate::support::{Project, Run, assert_says, guest, scripted};

const SKILL: &str = "---\ndescription: Reviews.\n---\nLook twice.\n";

/// A repository, with one commit of these files.
fn repository(files: &[(&str, &[u8])]) -> Project {
    let repository = Project::with(&[]);
    git(&repository, &["init", "--initial-branch=main"]);
    commit(&repository, files);
    repository
}

fn git(repository: &Project, words: &[&str]) -> String {
    let mut git = repository.program("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(words);
    Run::of(&mut git, "").ok().stdout.trim().to_owned()
}

fn commit(repository: &Project, files: &[(&str, &[u8])]) {
    files.iter().for_each(|(path, bytes)| _ = repository.write(path, bytes));
    git(repository, &["add", "."]);
    git(repository, &["commit", "--message=Change"]);
}

fn source(repository: &Project, fragment: &str) -> String {
    format!("{}{fragment}", repository.root().display())
}

fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.root().join(file)).unwrap_or_default()
}

fn folder_of(project: &Project) -> PathBuf {
    project.run(&["validate", "--json"]).ok().json()["plugins"][0]["root"].as_str().unwrap().into()
}

fn shelved(project: &Project) -> usize {
    fs::read_dir(project.home().join(".local/share/toolcrib/fetched")).map_or(0, Iterator::count)
}

/// Another machine, with the same project.
fn copy_of(project: &Project) -> Project {
    let copy = Project::with(&[]);
    copy.write("toolcrib.lock", read(project, "toolcrib.lock"));
    copy
}

/// Serves the files of a project. `/moved/X` redirects to `X`, and `/cut.wasm` breaks off.
fn serve(files: &Project) -> String {
    let (listener, root) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), files.root());
    let url = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let answer = async move |uri: Uri| match uri.path() {
        "/cut.wasm" => Body::from_stream(stream::iter([Ok("\0asm"), Err("cut")])).into_response(),
        path if path.starts_with("/moved/") => {
            Redirect::to(&path["/moved/".len()..]).into_response()
        }
        path => fs::read(root.join(&path[1..]))
            .map_err(|_| axum::http::StatusCode::NOT_FOUND)
            .into_response(),
    };
    std::thread::spawn(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            axum::serve(
                tokio::net::TcpListener::from_std(listener).unwrap(),
                Router::new().fallback(answer),
            )
            .await
        })
    });
    url
}

/// Each entry's kind, its path as it is, and its bytes or its target.
fn tar_gz(entries: &[(EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for &(kind, path, bytes) in entries {
        let (mut header, data) = (tar::Header::new_old(), if kind.is_file() { bytes } else { &[] });
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        if !kind.is_file() {
            header.set_link_name_literal(bytes).unwrap();
        }
        header.set_entry_type(kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, data).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in entries {
        archive.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_pin_holds_on_another_machine_until_it_is_updated() {
    let attributes = b"*.md text eol=crlf export-ignore";
    let origin = repository(&[
        ("all/review/x.wasm", &guest("scripted")),
        ("all/review/skills/look/SKILL.md", SKILL.as_bytes()),
        ("all/review/.gitattributes", attributes),
    ]);
    let (project, first) = (Project::with(&[]), git(&origin, &["rev-parse", "HEAD"]));
    let added = project.run(&["add", &source(&origin, "#main:all/review")]).ends(0, &[&first]);
    assert_says(added.stdout, &["review.run", "review:look"]);
    assert_eq!(
        fs::read_to_string(folder_of(&project).join("skills/look/SKILL.md")).unwrap(),
        SKILL
    );
    project.run(&["add", &source(&origin, "#:all/review")]).ends(2, &["pinned already"]);
    project.run(&["update"]).ends(0, &["unchanged: review"]);

    commit(&origin, &[("all/review/x.wasm", &scripted("tools=run,new\nneed-net=api.example.com"))]);
    let other = copy_of(&project);
    other.run(&["list"]).ends(2, &["review", "toolcrib fetch"]);
    other.run(&["fetch"]).ends(0, &["fetched: review"]);
    assert_eq!(other.keys(), ["review.run"]);
    other.run(&["update", "reveiw"]).ends(2, &["Did you mean `review`?"]);
    other.run(&["update"]).ends(0, &["new need", "api.example.com", "toolcrib allow review"]);
    assert_eq!((other.keys().len(), &*read(&other, "toolcrib.toml")), (2, ""));

    let before = read(&other, "toolcrib.lock");
    commit(&origin, &[("all/review/x.wasm", b"broken")]);
    other.run(&["update"]).ends(2, &["nothing was changed"]);
    assert_eq!(read(&other, "toolcrib.lock"), before);
    drop(origin);
    project.run(&["fetch"]).ok();
    assert_eq!(project.run(&["call", "review.run"]).ok().stdout, "ran\n");
}

#[test]
fn a_changed_byte_is_refused_here_and_at_the_source() {
    let (files, project) = (Project::with(&[]), Project::with(&[]));
    let archive = |skill: &str| {
        zip(&[("x.wasm", &guest("scripted")), ("skills/a/SKILL.md", skill.as_bytes())])
    };
    let url = serve(files.write("p.zip", archive(SKILL)));
    project.run(&["add", &format!("{url}/p.zip")]).ok();
    let (folder, changed) = (folder_of(&project), SKILL.replace("twice", "twict"));
    for file in ["skills/a/SKILL.md", "skills/a/added.md"] {
        fs::write(folder.join(file), &changed).unwrap();
        project.run(&["call", "p.run"]).ends(2, &[file, "not as the lockfile pins it"]);
        project.run(&["fetch"]).ends(0, &["fetched: p"]);
    }
    project.write(folder.join("__pycache__/server.pyc"), "").run(&["call", "p.run"]).ok();

    files.write("p.zip", archive(&changed));
    let other = copy_of(&project);
    other.run(&["fetch"]).ends(2, &["no longer has what the lockfile pins"]);
    assert_eq!(shelved(&other), 0);
}

#[test]
fn adding_grants_nothing_and_removing_undoes_it_all() {
    let origin = repository(&[("x.wasm", &scripted("need-net=api.example.com"))]);
    let (project, from) = (Project::with(&["echo"]), source(&origin, ""));
    let config = "# mine\r\nplugins = [\"echo\"]\r\n\r\n[plugin.echo]\r\nallow.env = ['A']\r\n";
    project.config(config).run(&["add", &from, "--name=api"]).ends(2, &["toolcrib trust"]);
    project.run(&["trust"]).ok();
    project.run(&["add", &from, "--name=echo"]).ends(2, &["would get what the config gives"]);
    project.run(&["add", &from, "--name=../api"]).ends(2, &["cannot be a plugin's name"]);
    let added = project.run(&["add", &from, "--name=api"]).ends(0, &["`toolcrib allow api`"]);
    assert_says(added.stdout, &["api.example.com"]);
    project.run(&["call", "api.run"]).ends(1, &["lacks a grant"]);

    project.run(&["allow", "api", "--yes"]).ok();
    project.run(&["call", "api.run"]).ok();
    project.run(&["remove", "api"]).ends(0, &["api.example.com"]);
    assert_eq!([read(&project, "toolcrib.toml"), read(&project, "toolcrib.lock")], [config, ""]);
    project.run(&["list"]).ok();
}

#[test]
fn a_marketplaces_entry_leads_to_its_plugin_and_is_its_manifest() {
    let elsewhere = repository(&[("sub/x.wasm", &guest("scripted"))]);
    let entries = serde_json::json!({"plugins": [
        {"name": "near", "source": "./", "version": "2.0", "skills": ["./kept/look"]},
        {"name": "far", "source": {"source": "git-subdir", "url": elsewhere.root(), "path": "sub"}},
    ]});
    let market = repository(&[
        (".claude-plugin/marketplace.json", entries.to_string().as_bytes()),
        ("kept/look/SKILL.md", SKILL.as_bytes()),
    ]);
    let (project, from) = (Project::with(&[]), source(&market, ""));
    project.run(&["add", &from, "--name=whole"]).ends(2, &["holds no plugin", "marketplace"]);
    project.run(&["add", &format!("naer@{from}")]).ends(2, &["Did you mean `near`?"]);
    for entry in ["near", "far"] {
        project.run(&["add", &format!("{entry}@{from}")]).ok();
    }
    let other = copy_of(&project);
    other.run(&["fetch"]).ok();
    assert_says(other.run(&["validate"]).ok().stdout, &["near 2.0", "near:look", "far.run"]);
}

#[test]
fn components_and_archives_install_as_people_make_them() {
    let (files, project, wasm) = (Project::with(&[]), Project::with(&[]), guest("scripted"));
    files
        .write("a.wasm", &wasm)
        .write("b.zip", zip(&[("b-1.0\\x.wasm", &wasm), ("__MACOSX/._x", b"")]));
    let link = (EntryType::Symlink, "./c/x.wasm", &b"real/x.bin"[..]);
    let url =
        serve(files.write("c.tgz", tar_gz(&[link, (EntryType::Regular, "./c/real/x.bin", &wasm)])));
    for path in ["moved//a.wasm", "b.zip", "c.tgz"] {
        project.run(&["add", &format!("{url}/{path}")]).ok();
    }
    assert_eq!(project.keys(), ["a.run", "b.run", "c.run"]);
}

#[test]
fn a_bad_download_leaves_nothing_and_writes_nowhere_else() {
    use EntryType::{Link, Regular, Symlink};
    let (files, project) = (Project::with(&[]), Project::with(&[]));
    let (url, outside) = (serve(&files), project.home().join("out"));
    let (whole, home) = (tar_gz(&[(Regular, "x.wasm", &guest("scripted"))]), project.home());
    let many: Vec<_> = (0..=20_000).map(|number| number.to_string()).collect();
    for (name, bytes, phrase) in [
        ("up.tgz", tar_gz(&[(Regular, "../../../../../../out", b"")]), "leads out"),
        ("root.tgz", tar_gz(&[(Regular, outside.to_str().unwrap(), b"")]), "leads out"),
        ("up.zip", zip(&[("..\\..\\..\\..\\..\\..\\out", b"")]), "leads out"),
        ("link.tgz", tar_gz(&[(Symlink, "a", b"../..")]), "leads out"),
        ("chain.tgz", tar_gz(&[(Symlink, "a", b"."), (Symlink, "b", b"a/..")]), "leads out"),
        (
            "through.tgz",
            tar_gz(&[(Symlink, "a", home.to_str().unwrap().as_bytes()), (Regular, "a/out", b"")]),
            "leads out",
        ),
        ("hard.tgz", tar_gz(&[(Link, "a", b"b")]), "no file, folder or symbolic link"),
        (
            "many.tgz",
            tar_gz(&many.iter().map(|name| (Symlink, &**name, &b"."[..])).collect::<Vec<_>>()),
            "20,000 files",
        ),
        ("short.tgz", whole[..whole.len() - 4].to_vec(), "damaged"),
        ("page.zip", b"<html>".to_vec(), "no archive"),
    ] {
        files.write(name, bytes);
        project.run(&["add", &format!("{url}/{name}")]).ends(2, &[phrase]);
    }
    let plain = format!("moved/{}/x.wasm", url.replace("127.0.0.1", "0.0.0.0"));
    for (path, phrase) in
        [("cut.wasm", "cannot use"), ("none.wasm", "404"), (&plain, "without https")]
    {
        project.run(&["add", &format!("{url}/{path}")]).ends(2, &[phrase]);
    }
    assert_eq!(
        (shelved(&project), outside.exists(), &*read(&project, "toolcrib.lock")),
        (0, false, "")
    );
}

#[test]
fn the_first_format_of_the_lockfile_opens_and_a_bad_one_is_named() {
    let (project, content) = (Project::with(&[]), "ab".repeat(32));
    let first = format!(
        "version = 1\n\n[plugin.p]\nsource = \"s\"\npinned = \"p\"\ncontent = \"{content}\"\nmanifest = \"{{}}\"\n"
    );
    project.write("toolcrib.lock", format!("\u{feff}{}", first.replace('\n', "\r\n")));
    assert!(
        Lock::read(&project.root().join("toolcrib.lock")).unwrap().to_string().ends_with(&first)
    );
    for (from, to, phrase) in [
        ("version = 1", "version = 2", "a later Toolcrib"),
        ("plugin.p", "plugin.'../p'", "cannot be a plugin's name"),
        (&content, "../x", "not a digest"),
        ("source", "<<<<<<< HEAD\nsource", "toolcrib.lock:4"),
    ] {
        project.write("toolcrib.lock", first.replace(from, to));
        for command in ["list", "fetch"] {
            project.run(&[command]).ends(2, &["toolcrib.lock", phrase]);
        }
    }
}

//! The code keeps to the table of modules in `docs/architecture.md`.

use std::{collections::BTreeMap, fs, path::Path};

use walkdir::WalkDir;

use crate::support::guests::repository;

/// Each module's row in the table, counted from the top.
fn rows() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| module |")).skip(2);
    let rows = table.map_while(|line| line.strip_prefix('|')?.split('|').next()).enumerate();
    let modules = rows.flat_map(|(row, cell)| {
        cell.split('`').skip(1).step_by(2).map(move |name| (name.to_owned(), row))
    });
    modules.collect()
}

/// The module that each source file is in, the file's path, and its code without comments.
fn sources() -> Vec<(String, String, String)> {
    let root = repository().join("host/src");
    let files = WalkDir::new(&root).into_iter().map(Result::unwrap);
    let files = files.filter(|file| file.path().extension().is_some_and(|ending| ending == "rs"));
    let read = |file: &Path| {
        let (path, text) = (file.strip_prefix(&root).unwrap(), fs::read_to_string(file).unwrap());
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        (
            module.to_owned(),
            path.to_str().unwrap().replace('\\', "/"),
            code.collect::<Vec<_>>().join("\n"),
        )
    };
    let mut sources: Vec<_> = files.map(|file| read(file.path())).collect();
    sources.retain(|(module, ..)| !["lib", "main"].contains(&module.as_str()));
    sources
}

/// The first name of each path that starts at the crate's root, `a` and `b` in `crate::{a::{x}, b}`.
fn imports(code: &str) -> Vec<&str> {
    fn first_name(text: &str) -> &str {
        text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    }
    let mut names = Vec::new();
    for (at, prefix) in code.match_indices("crate::") {
        let (path, mut depth) = (&code[at + prefix.len()..], 0);
        names.push(first_name(path));
        for (at, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (c, depth) {
                (_, 0) => break,
                ('{' | ',', 1) => names.push(first_name(&path[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_however_they_are_written() {
    let code = "use crate::{\n a::{x, y},\n b,\n};\nfn f() { crate::c::g(crate::D) }";
    assert_eq!(imports(code), ["a", "b", "c", "D"]);
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    let (rows, sources) = (rows(), sources());
    let mut faults = Vec::new();
    for (module, path, code) in &sources {
        let own = rows.get(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        // A name that the root exports again, such as `crate::Host`, would hide its module.
        let is_allowed = |name: &str| name == module || rows.get(name).is_some_and(|row| row > own);
        faults.extend(
            imports(code)
                .into_iter()
                .filter(|name| !is_allowed(name))
                .map(|name| format!("{path} imports {name}")),
        );
        let to_root =
            "super::".repeat(path.matches('/').count() + usize::from(!path.ends_with("mod.rs")));
        let outside_tests = code.split("mod tests {").next().unwrap();
        faults.extend(
            outside_tests
                .contains(&to_root)
                .then(|| format!("{path} leaves its module by `super`")),
        );
    }
    assert_eq!(faults, [""; 0]);
    let is_in_code = |name: &&String| sources.iter().any(|(module, ..)| module == *name);
    assert_eq!(rows.keys().find(|name| !is_in_code(name)), None);
}

#[test]
fn a_librarys_types_and_each_central_decision_stay_in_their_own_place() {
    for (word, places) in [
        ("wasmtime", &["sandbox/"][..]),
        ("rmcp", &["serve/", "upstream/"]),
        ("sqlx", &["store/"]),
        ("crate::agent", &["agent/", "cli/", "serve/api/", "serve/server.rs"]),
        ("dispatch(", &["tool/dispatch.rs", "view/calls.rs"]),
        ("options.users", &["view/visible.rs"]),
        ("task_local", &[]),
    ] {
        for (_, path, code) in sources() {
            let is_there = code.contains(word)
                || word.strip_prefix("crate::").is_some_and(|name| imports(&code).contains(&name));
            assert!(
                !is_there || places.iter().any(|place| path.starts_with(place)),
                "`{word}` is in {path}"
            );
        }
    }
}

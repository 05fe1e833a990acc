//! Any component's functions are tools.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};
use toolcrib::ErrorKind::*;

use crate::support::{Project, assert_says, builder, host};

#[test]
fn functions_are_listed_under_their_own_names() {
    let project = Project::with(&["plain"]);
    project.trusted(
        "[plugin.plain]\nprefix = ''\nexcept = ['misbehave', 'count-vowels', 'rewritten-length']",
    );
    for _cold_then_warm in 0..2 {
        project
            .run(&["list"])
            .ends(0, &["warning", "the function `[constructor]counter` is not a tool"]);
    }
    assert_eq!(
        project.keys(),
        ["divide", "last-id", "left.name", "nothing", "read-file", "right.name", "zeros"]
    );
    assert_says(
        project.run(&["show", "divide"]).ok().stdout,
        &["divide: func(a: f32, b: f32) -> f32"],
    );
    assert_eq!(project.run(&["call", "divide", "a=1", "b=10"]).ok().stdout, "0.1\n");
}

#[tokio::test]
async fn results_errors_limits_and_grants_are_as_for_any_tool() {
    let host = host(&["plain"], "limits.fuel = 1e8").await;
    let order = |items: Value| json!({"order": {"items": items}});
    for (tool, arguments, expected) in [
        ("right.name", json!({}), Ok("right")),
        ("nothing", json!({}), Ok("")),
        ("last-id", order(json!([{"id": "18446744073709551615"}])), Ok("18446744073709551615")),
        ("last-id", order(json!([{"id": 5.0, "data": null}])), Ok("5")),
        ("last-id", order(json!([])), Err((ToolFailed, "failed: there are no items"))),
        (
            "last-id",
            order(json!([{"id": 1}, {"id": 2}, {"id": -3}])),
            Err((InvalidArguments, "`order.items[2].id`")),
        ),
        (
            "last-id",
            order(json!([{"id": 1e18}])),
            Err((InvalidArguments, "`order.items[0].id` does not fit the type u64")),
        ),
        (
            "last-id",
            order(json!([{"id": 1, "data": "?"}])),
            Err((InvalidArguments, "`order.items[0].data` is not base64")),
        ),
        ("divide", json!({"a": 1, "b": 0}), Err((ToolFailed, "which JSON cannot hold"))),
        ("zeros", json!({"count": 5_000_000}), Err((OutputTooLarge, "limits.output"))),
        ("read-file", json!({"path": "a"}), Err((Denied, "allow.read"))),
        ("misbehave", json!({"how": "spin"}), Err((OutOfFuel, "limits.fuel"))),
        ("misbehave", json!({"how": "panic"}), Err((Trap, "the guest's own words"))),
    ] {
        match (host.call(&format!("plain.{tool}"), arguments).await, expected) {
            (Ok(output), Ok(text)) => assert_eq!(output.text(), text),
            (Err(error), Err((kind, phrase))) if error.kind() == kind => {
                assert_says(error, &[phrase])
            }
            other => panic!("{tool}: {other:?}"),
        }
    }
    let bytes = host.call("plain.zeros", json!({"count": 900_000})).await.unwrap();
    assert_eq!(bytes.parse::<String>().unwrap(), "A".repeat(1_200_000));
}

/// A component in which `echo` returns the list that it is given, whatever its items are.
fn component(more_in_the_module: &str, rest: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
        (core module $module
            (memory (export "memory") 16) {more_in_the_module}
            (global $top (mut i32) (i32.const 8))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                (global.get $top)
                (global.set $top (i32.and (i32.add (i32.add (global.get $top) (local.get 3)) (i32.const 7)) (i32.const -8))))
            (func (export "echo") (param i32 i32) (result i32)
                (i32.store (i32.const 0) (local.get 0))
                (i32.store (i32.const 4) (local.get 1))
                (i32.const 0)))
        (core instance $core (instantiate $module))
        (alias core export $core "memory" (core memory $memory))
        (alias core export $core "realloc" (core func $realloc))
        (alias core export $core "echo" (core func $echo))
        {rest})"#
    );
    wat::parse_str(text).unwrap()
}

fn echo(name: &str, ty: &str) -> String {
    let list = format!("(list (tuple {ty}))");
    format!(
        r#"(func (export "{name}") (param "v" {list}) (result {list}) (canon lift (core func $echo) (memory $memory) (realloc $realloc)))"#
    )
}

type Values = Box<dyn Fn(&mut Rng) -> Value>;

/// A random type, and a source of its values. Those that need a name are added to `named`.
fn random_type(random: &mut Rng, depth: u32, named: &mut String) -> (String, Values) {
    fn edge(random: &mut Rng) -> u64 {
        [0, u64::MAX, 1 << 63, random.u64(..)][random.usize(..4)]
    }
    fn tagged(tag: &str, values: Option<&Values>, random: &mut Rng) -> Value {
        values.map_or(json!({"tag": tag}), |values| json!({"tag": tag, "val": values(random)}))
    }
    let (kind, bits) = (random.u8(..if depth == 0 { 10 } else { 22 }), 8 << random.u32(..4));
    let mut inner = || random_type(random, depth - 1, named);
    let (ty, values): (String, Values) = match kind {
        0 => ("bool".into(), Box::new(|random| json!(random.bool()))),
        1 => (format!("u{bits}"), Box::new(move |random| json!(edge(random) >> (64 - bits)))),
        2 => (
            format!("s{bits}"),
            Box::new(move |random| json!(edge(random).cast_signed() >> (64 - bits))),
        ),
        3 => ("f32".into(), Box::new(|random| json!(f64::from(random.i16(..)) / 10.0))),
        4 => ("f64".into(), Box::new(|random| json!(random.f64() * 1e300))),
        5 => ("char".into(), Box::new(|random| json!(random.char(..)))),
        6 => (
            "string".into(),
            Box::new(|random| {
                json!((0..random.u8(..4)).map(|_| random.char(..)).collect::<String>())
            }),
        ),
        7 => (
            "(list u8)".into(),
            Box::new(|random| {
                json!(BASE64_STANDARD.encode(&random.u64(..).to_le_bytes()[random.usize(..=8)..]))
            }),
        ),
        8 => (
            r#"(enum "a" "b-c")"#.into(),
            Box::new(|random| json!(["a", "b-c"][random.usize(..2)])),
        ),
        9 => (
            r#"(flags "a" "b")"#.into(),
            Box::new(|random| ["a", "b"].into_iter().filter(|_| random.bool()).collect()),
        ),
        10..14 => {
            let (ty, values) = inner();
            let is_nested = ty.starts_with("(option");
            let some = move |random: &mut Rng| {
                if is_nested { tagged("some", Some(&values), random) } else { values(random) }
            };
            (
                format!("(option {ty})"),
                Box::new(move |random| if random.bool() { Value::Null } else { some(random) }),
            )
        }
        _ => {
            let ((a, first), (b, second)) = (inner(), inner());
            let either = |tags: [&'static str; 3], first, second| -> Values {
                Box::new(move |random| {
                    let case = random.usize(..tags.iter().filter(|tag| !tag.is_empty()).count());
                    tagged(tags[case], [Some(&first), Some(&second), None][case], random)
                })
            };
            match kind {
                14 | 15 => (
                    format!("(list (tuple {a} {b}))"),
                    Box::new(move |random| {
                        (0..random.u8(..3))
                            .map(|_| json!([first(random), second(random)]))
                            .collect()
                    }),
                ),
                16 | 17 => (
                    format!(r#"(record (field "x" {a}) (field "y-z" {b}))"#),
                    Box::new(move |random| json!({"x": first(random), "y-z": second(random)})),
                ),
                18 | 19 => (
                    format!(r#"(variant (case "p" {a}) (case "q" {b}) (case "r"))"#),
                    either(["p", "q", "r"], first, second),
                ),
                _ => {
                    (format!("(result {a} (error {b}))"), either(["ok", "err", ""], first, second))
                }
            }
        }
    };
    if !["(enum", "(flags", "(record", "(variant"].iter().any(|start| ty.starts_with(start)) {
        return (ty, values);
    }
    let id = named.len();
    write!(named, r#"(type $own{id} {ty}) (export $named{id} "t{id}" (type $own{id}))"#).unwrap();
    (format!("$named{id}"), values)
}

#[tokio::test]
async fn values_of_any_type_come_back_unchanged_and_fit_their_schemas() {
    let (mut random, mut text) = (Rng::with_seed(7), String::new());
    let mut sources = Vec::new();
    for number in 0..100 {
        let (ty, values) = random_type(&mut random, 4, &mut text);
        text += &echo(&format!("f{number}"), &ty);
        sources.push((format!("x.f{number}"), values));
    }
    let host = builder("").component("x", component("", &text)).load().await.unwrap();
    for (tool, values) in sources {
        let definition = host.snapshot().index.get(&tool).unwrap().definition().clone();
        let [input, output] =
            [&definition.input, definition.output.as_ref().unwrap()].map(|schema| json!(schema));
        let list: Value = (0..20).map(|_| json!([values(&mut random)])).collect();
        assert!(
            jsonschema::is_valid(&input, &json!({"v": list}))
                && jsonschema::is_valid(&output, &list),
            "{list} in {output}"
        );
        assert_eq!(
            host.call(&tool, json!({"v": list})).await.unwrap().parse::<Value>().unwrap(),
            list,
            "{}",
            definition.description
        );
    }
}

#[tokio::test]
async fn a_component_that_does_not_fit_the_pool_runs_within_one_memory_limit() {
    let two_memories = component("(memory 16)", &echo("echo", "bool"));
    for (memory, expected) in [("2MiB", Ok("[[true]]".to_owned())), ("1.9MiB", Err(OutOfMemory))] {
        let host = builder(&format!("limits.memory = '{memory}'"))
            .component("x", &two_memories[..])
            .load()
            .await
            .unwrap();
        let result = host.call("x.echo", json!({"v": [[true]]})).await;
        assert_eq!(
            result.map(|output| output.text().into_owned()).map_err(|error| error.kind()),
            expected
        );
    }
}

#[tokio::test]
async fn what_cannot_be_a_tool_says_why() {
    let doubling: String =
        (1..14).map(|level| format!("(type $t{level} (tuple $t{0} $t{0}))", level - 1)).collect();
    for (rest, phrase) in [
        (String::new(), "exports no function that can be a tool"),
        (
            format!("(type $t0 bool) {doubling} {}", echo("huge", "$t13")),
            "`huge` is not a tool, because its types are too large",
        ),
        (
            format!(
                r#"(import "wasi:random/random@0.3.0" (instance (export "new" (func)))) {}"#,
                echo("f", "bool")
            ),
            "built for WASI 0.3",
        ),
        (
            format!(
                r#"(type (stream u8)) (import "wasi:cli/stdout@0.3.0" (instance)) {}"#,
                echo("f", "bool")
            ),
            "built for WASI 0.3",
        ),
    ] {
        assert_says(
            builder("").component("x", component("", &rest)).load().await.unwrap_err(),
            &[phrase],
        );
    }
}

#[tokio::test]
async fn doc_comments_are_the_descriptions_where_a_component_carries_them() {
    let docs = json!({
        "worlds": {"all": {"funcs": {"old": "In the first format.", "new": {"docs": "In the second."}}}},
        "interfaces": {"shapes": {"funcs": {"inner": {"docs": "In an interface."}}}},
    });
    let rest = format!(
        r#"{} {} {}
        (func $inner (param "v" string) (result string) (canon lift (core func $echo) (memory $memory) (realloc $realloc)))
        (instance $shapes (export "inner" (func $inner)))
        (export "acme:geometry/shapes@1.0.0" (instance $shapes))
        (@custom "package-docs" "\01" {:?})"#,
        echo("old", "u8"),
        echo("new", "u8"),
        echo("bare", "u8"),
        docs.to_string()
    );
    let host = builder("").component("p", component("", &rest)).load().await.unwrap();
    let snapshot = host.snapshot();
    let entries = snapshot.index.entries().iter();
    let descriptions: Vec<_> = entries.map(|entry| &entry.definition().description).collect();
    assert!(descriptions[0].starts_with("bare: func("));
    assert_eq!(descriptions[1..], ["In an interface.", "In the second.", "In the first format."]);
}

//! `toolcrib.toml`: every key does what it says, and every mistake is shown.

use crate::support::{Project, assert_says, guest, scripted};

fn project() -> Project {
    let project = Project::with(&[]);
    project
        .write("plugins/p.wasm", scripted("tools=a,b,c.d"))
        .write("plugins/q.wasm", scripted("tools=a"));
    project
}

#[test]
fn toolkit_options_apply_in_order() {
    let project = project();
    for (options, keys) in [
        ("", &["p.a", "p.b", "p.c.d", "q.a"][..]),
        ("only = []", &["q.a"]),
        ("only = ['a', 'b']\nexcept = ['b']", &["p.a", "q.a"]),
        ("prefix = ''", &["a", "b", "c.d", "q.a"]),
        ("prefix = 'my_'\nrename = { 'c.d' = 'q.other' }", &["my_a", "my_b", "q.a", "q.other"]),
        ("except = ['a']\nrename.a = 'gone'", &["p.b", "p.c.d", "q.a"]),
    ] {
        assert_eq!(project.trusted(&format!("[plugin.p]\n{options}")).keys(), keys);
        for key in keys {
            assert_eq!(project.run(&["call", &key.replace('.', "__")]).ok().stdout, "ran\n");
        }
    }
    project.run(&["call", "p.a"]).ends(1, &["`p.a` is not a tool"]);
    assert_says(project.run(&["validate"]).ok().stdout, &["left out: a"]);
}

#[test]
fn descriptions_effects_and_limits_are_applied() {
    let project = project();
    project.trusted("limits = { fuel = 5000, memory = '1GiB' }\n[plugin.p]\ndescriptions.a = 'Mine.'\neffects.a = 'update'\nlimits.fuel = 7000\nlimits.timeout = '1m 30s'");
    assert_says(
        project.run(&["show", "p.a"]).ok().stdout,
        &["p.a  update", "Mine.", "fuel 7000, timeout 1m 30s, memory 1.0 GiB, output 4.0 MiB"],
    );
    assert_says(
        project.run(&["show", "q.a"]).ok().stdout,
        &["q.a  read", "fuel 5000, timeout 30s"],
    );
}

#[test]
fn a_mistake_is_shown_with_its_line() {
    let project = project();
    for (config, phrases) in [
        (
            "\n[limits]\nfule = 1",
            &["toolcrib.toml:3: unknown field `fule`", "`fuel`", "3 | fule = 1"][..],
        ),
        ("[plugin.p]\nlimits.concurrency = 1", &["toolcrib.toml:2: unknown field `concurrency`"]),
        ("limits.timeout = 30", &["toolcrib.toml:1", "`30` is not a time", "\"30s\""]),
        ("limits.memory = 'lots'", &["`lots` is not a size", "64MiB"]),
        ("limits.fuel = 0", &["above zero"]),
        ("limits.concurrency = 0", &["from 1 to 10000"]),
        ("[limits", &["toolcrib.toml:1"]),
        ("[plugin.p]\nonly = ['a']\nonly = ['b']", &["toolcrib.toml:3: duplicate key"]),
        (
            "[plugin.p]\n\nexcept = ['c.e']",
            &["toolcrib.toml:3: `except` names `c.e`", "Did you mean `c.d`?"],
        ),
        (
            "[plugin.p]\nonly = ['x']\nrename.y = 'z'\neffects.zz = 'read'",
            &[":2: `only` names `x`", ":3: `rename` names `y`", ":4: `effects` names `zz`"],
        ),
        ("[plugin.p]\nrename.a = ''", &["A key is not empty"]),
        ("\n[plugin.pp]", &["toolcrib.toml:2: there is no plugin `pp`", "Did you mean `p`?"]),
        (
            "plugin.p.rename.b = 'q.a'",
            &["`b` of plugin `p` and `a` of plugin `q` would both be called `q.a`", "`rename`"],
        ),
        ("plugin.p.rename.b = 'q__a'", &["would both be called `q__a`"]),
    ] {
        project.trusted(config).run(&["list"]).ends(2, phrases);
    }
    project.run(&["call", "q.a"]).ends(2, &["would both be called"]);
    project
        .run(&["list", "--config", "missing.toml"])
        .ends(2, &["missing.toml: cannot read this config"]);
    project.config(&"#".repeat(2 << 20)).run(&["list"]).ends(2, &["larger than 1 MiB"]);
}

#[test]
fn a_config_saved_on_windows_reads_the_same() {
    let project = project();
    assert_eq!(project.config("\u{feff}[plugin.p]\r\nonly = ['a']\r\n").keys(), ["p.a", "q.a"]);
    project
        .write("toolcrib.toml", b"\xff\xfe[\0")
        .run(&["list"])
        .ends(2, &["toolcrib.toml", "saved as UTF-8"]);
}

#[test]
fn plugins_lie_beside_the_config() {
    let project = project();
    project.write("other/my.toml", "").write("other/plugins/r.wasm", guest("scripted"));
    assert_says(project.run(&["list", "--config", "other/my.toml"]).ok().stdout, &["r.run"]);
    project.write(project.home().join(".config/toolcrib/plugins/s.wasm"), guest("scripted"));
    assert_says(project.run(&["--global", "list"]).ok().stdout, &["s.run"]);
}

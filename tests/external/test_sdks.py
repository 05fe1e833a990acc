"""The Python and JavaScript SDKs in the real sandbox, and their samples."""

import json
import shutil

import pytest
from conftest import REPOSITORY, Project

GUESTS = REPOSITORY / "tests/external/guests"
both = pytest.mark.parametrize("guest", ["python", "js"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    builder = Project(tmp_path_factory.mktemp("built"))
    builder.run("build", "--debug", GUESTS)
    for language in ("python", "js"):
        builder.run("build", REPOSITORY / "sample-plugins" / language)
    return builder.folder / "plugins"


@pytest.fixture
def project(project, built):
    (project.folder / "plugins").symlink_to(built)
    project.run("trust")
    return project


@both
def test_tools_have_their_schemas_effects_and_needs(project, guest):
    tools = {tool["key"]: tool for tool in json.loads(project.run("list", "--json").stdout)}
    add = tools[f"{guest}.add"]
    assert (add["description"], add["effect"]) == ("Adds up.", "destructive")
    assert add["inputSchema"]["required"] == ["items"]
    assert add["inputSchema"]["properties"]["start"]["default"] == 10
    assert add["outputSchema"]["properties"]["total"]["type"] == "integer"

    plugins = json.loads(project.run("validate", "--json").stdout)["plugins"]
    needs = next(plugin["needs"] for plugin in plugins if plugin["name"] == guest)
    assert [need["reason"] for need in needs] == ["to fetch", "to ask", "to sign in", "to look up"]
    assert "https://example.test/graphql" in needs[1]["grant"]


@both
def test_arguments_and_results(project, guest):
    added = project.call(f"{guest}.add", items=[{"id": 1}, {"id": 2, "count": 5}])
    assert added["structuredContent"] == {"total": 16}
    assert (
        "`items[1].id` is missing"
        in project.call(f"{guest}.add", items=[{"id": 1}, {}])["error"]["message"]
    )

    media = project.call(f"{guest}.media")
    assert media["structuredContent"] == {"parts": 5}
    assert media["content"] == [
        {"type": "text", "text": "é😀"},
        {"type": "image", "mimeType": "image/png", "data": "AP8="},
        {"type": "audio", "mimeType": "audio/wav", "data": "AQ=="},
        {
            "type": "resource",
            "resource": {"uri": "a:text", "mimeType": "text/plain", "text": "words"},
        },
        {"type": "resource", "resource": {"uri": "a:blob", "mimeType": "font/ttf", "blob": "Ag=="}},
    ]
    assert project.text(f"{guest}.misbehave", how="surrogate") in ("a?", "a\ufffd")


@both
def test_each_instance_has_its_own_random_numbers(project, guest):
    assert project.text(f"{guest}.misbehave", how="") != project.text(f"{guest}.misbehave", how="")


@both
@pytest.mark.parametrize(
    ("how", "flags", "kind", "words"),
    [
        ("refuse", [], "invalid-arguments", "no such thing"),
        ("fail", [], "tool-failed", "failed: it is down"),
        ("crash", [], "tool-failed", "RangeError: the guest's own words"),
        ("invoke", [], "denied", "lookup"),
        ("spin", ["--timeout=100ms"], "timeout", "100ms"),
        ("hoard", ["--memory=64MiB"], "out-of-memory", "64"),
    ],
)
def test_failures_have_their_kinds(project, guest, how, flags, kind, words):
    error = project.call(f"{guest}.misbehave", *flags, how=how)["error"]
    assert (error["kind"], words in error["message"]) == (kind, True), error


@pytest.mark.parametrize(("guest", "file"), [("python", "plugin.py"), ("js", "plugin.js")])
def test_verbose_shows_logs_and_the_line_of_a_crash(project, guest, file):
    said = project.call(f"{guest}.misbehave", "-v", how="crash")["stderr"]
    lines = (GUESTS / guest / file).read_text().splitlines()
    number = next(at for at, line in enumerate(lines, 1) if "own words" in line)
    for words in ("plugin warn: logged", "1/2 halfway", "printed", f" at {file}:{number}"):
        assert words in said


@both
def test_requests_follow_redirects_within_the_grants(project, guest, mirror):
    home, other, stranger = mirror(), mirror(), mirror()
    project.config(
        f'[plugin.{guest}]\nsettings.url = "http://{home}"\nallow.net = ["{home}", "{other}"]'
    )

    def send(path, method="GET"):
        return project.text(
            f"{guest}.send", path=path, method=method, headers={"Authorization": "me"}
        )

    assert send("/é x?q=1") == "200 GET /%C3%A9%20x?q=1 me"
    assert send("/missing") == "404 GET /missing me"
    assert send("/307/end", "POST") == "200 POST /end body me"
    assert send("/302/end", "POST") == "200 GET /end me"
    assert send(f"/302/http://{other}/end") == "200 GET /end"

    refused = project.call(f"{guest}.send", "-v", path=f"/302/http://{stranger}/end")
    assert refused["error"]["kind"] == "denied"
    assert f"request: GET http://{stranger}/end: the host refused" in refused["stderr"]


def test_python_keeps_its_standard_library(project, mirror):
    server = mirror()
    project.write("notes.txt", "noted")
    project.config(f'[plugin.python]\nsettings.url = "http://{server}"\nallow.net = ["{server}"]')
    assert project.text("python.send", path="/302/end", method="urllib") == "GET /end"
    assert project.text("python.misbehave", how="late") == r"2020 b'\xe9'"
    assert project.call("python.misbehave", how="read")["error"]["kind"] == "denied"
    late = project.call("python.misbehave", how="import")["error"]
    assert late["kind"] == "tool-failed"
    assert "`numpy` is not in the plugin" in late["message"]


def test_the_table_sample(project):
    table = '\ufeffzip;"name, full";n\r\n01234;Ada;1\r\n\r\n99999;"B;o";\r\n01234;Cy;4.5\r\n'
    sql = "select zip, sum(n) as n from data group by zip"
    rows = project.call("table.query", csv=table, sql=sql, limit=1)["structuredContent"]
    assert rows == {"columns": ["zip", "n"], "rows": [["01234", 5.5]], "truncated": True}

    summary = project.call("table.describe", csv=table)["structuredContent"]
    assert [column["name"] for column in summary["columns"]] == ["zip", "name, full", "n"]
    assert (summary["rows"], summary["columns"][2]["mean"], summary["columns"][2]["empty"]) == (
        3,
        2.75,
        1,
    )
    assert "line 3" in project.call("table.describe", csv="a,b\n1,2\n3")["error"]["message"]
    assert (
        '"zip"'
        in project.call("table.query", csv=table, sql="select x from data")["error"]["message"]
    )


def test_the_script_sample(project):
    code = "console.log(new Set(JSON.parse(input))); Promise.resolve({big: 2n ** 64n})"
    assert (
        project.text("script.run", code=code, input="[1, 1]")
        == '[1]\n{"big":"18446744073709551616"}'
    )
    assert project.call("script.run", code="1 +")["error"]["kind"] == "invalid-arguments"
    assert (
        project.call("script.run", "--fuel=100000000", code="for (;;);")["error"]["kind"]
        == "out-of-fuel"
    )


@pytest.mark.parametrize(
    ("language", "file", "old", "new", "words"),
    [
        ("python", "plugin.py", '"""Greets someone."""', "", "needs a docstring"),
        ("js", "plugin.js", "{ greet } }", "{} }", '"Greets someone." is not among `tools`'),
    ],
)
def test_a_mistake_fails_the_build_and_is_named(tmp_path, language, file, old, new, words):
    author = Project(tmp_path)
    author.run("new", "broken", "--lang", language)
    shutil.rmtree(tmp_path / "broken/.toolcrib")
    author.write(f"broken/{file}", (tmp_path / "broken" / file).read_text().replace(old, new))
    assert words in author.run("build", "broken", status=1).stderr

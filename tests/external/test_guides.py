"""`new`, `build` and `call` in each language, and every example of the guides."""

import re
import shlex
import subprocess

import pytest
from conftest import REPOSITORY, Project

LANGUAGES = {
    "rust": ("plugins.md", "src/lib.rs", ["cargo", "test"], "2 passed"),
    "python": ("python.md", "plugin.py", ["pytest"], "2 passed"),
    "js": ("javascript.md", "plugin.js", ["npm", "test"], "pass 2"),
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_three_commands_give_a_tool_whose_own_tests_pass(project, language):
    project.run("new", "my-tool", "--lang", language)
    project.run("build", "my-tool")
    assert project.run("call", "my-tool.greet", "name=Ada").stdout == "Hello, Ada!\n"

    *_, command, verdict = LANGUAGES[language]
    said = subprocess.check_output(command, cwd=project.folder / "my-tool", text=True)
    assert verdict in said or said.count("ok. 1 passed") == 2, said


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_guide_holds(project, language, mirror):
    page, source, *_ = LANGUAGES[language]
    blocks = re.findall(r"```(\w+)\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert {kind for kind, _ in blocks} == {"console", language}
    for kind, text in blocks:
        if kind == language:
            project.write(source, text)
            continue
        for command, expected in re.findall(r"^\$ (.*)\n([^$]*)", text, re.MULTILINE):
            program, *words = shlex.split(command)
            if program == "cd":
                project = Project(project.folder / words[0])
            else:
                assert project.run(*words).stdout == expected, command

    # The last example of each guide talks to a server.
    server = mirror()
    project.config(f'[plugin.hello]\nsettings.url = "http://{server}/today"')
    project.run("build")
    assert project.call("hello.forecast")["error"]["kind"] == "denied"
    project.run("allow", "hello", "--yes")
    assert project.text("hello.forecast") == "GET /today"

import subprocess
from pathlib import Path

from plugin import greet


def test_greets_natively():
    assert greet("Ada") == "Hello, Ada!"


def test_greets_in_the_sandbox(tmp_path):
    def toolcrib(*arguments):
        command = ["toolcrib", "--dir", tmp_path, *arguments]
        return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)

    toolcrib("build")
    assert toolcrib("call", "PLUGIN_NAME.greet", "name=Ada") == "Hello, Ada!\n"

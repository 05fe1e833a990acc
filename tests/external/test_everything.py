"""The official example server, as a plugin's MCP server."""

import json
import os
import subprocess


def test_works_as_a_plugins_server(tmp_path):
    plugin = tmp_path / "plugins" / "demo"
    plugin.mkdir(parents=True)
    server = {"command": "mcp-server-everything", "env": {"SHOWN": "yes"}}
    (plugin / ".mcp.json").write_text(json.dumps({"mcpServers": {"all": server}}))

    def toolcrib(*words):
        env = {**os.environ, "HOME": str(tmp_path / "home"), "HIDDEN": "no"}
        command = ["toolcrib", *words]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def content(tool, *arguments):
        reply = toolcrib("call", "--json", f"demo.all.{tool}", *arguments)
        return json.loads(reply)["content"]

    toolcrib("allow", "demo", "--yes")
    assert len(json.loads(toolcrib("list", "--json"))) >= 10
    assert "42" in content("get-sum", "a=20", "b=22")[0]["text"]
    assert "image" in [block["type"] for block in content("get-tiny-image")]
    assert "resource_link" in [block["type"] for block in content("get-resource-links")]
    weather = toolcrib("call", "demo.all.get-structured-content", "location=Chicago")
    assert "temperature" in json.loads(weather)
    env = json.loads(content("get-env")[0]["text"])
    assert (env["SHOWN"], env.get("HIDDEN")) == ("yes", None)

"""The official MCP clients and the Inspector, against the sample plugins on both transports."""

import asyncio
import json
import os
import subprocess

import httpx2
import pytest
from conftest import REPOSITORY
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


@pytest.fixture(params=["stdio", "http"])
def server(request, project, serve):
    """How to reach the server, as clients' own configs put it."""
    samples = ["--dir", os.environ["SAMPLES"]]
    if request.param == "stdio":
        env = {name: os.environ[name] for name in ("TOOLCRIB_CACHE", "XDG_STATE_HOME")}
        return {"command": "toolcrib", "args": ["serve", *samples], "env": env}
    project.config('http.tokens = "tokens.toml"')
    token = project.run("token", "add", "ada").stdout.strip()
    return {"type": "http", "url": serve(*samples), "headers": {"Authorization": f"Bearer {token}"}}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_python_client(server, mode):
    async def converse():
        if "url" in server:
            http = httpx2.AsyncClient(headers=server["headers"], timeout=120, trust_env=False)
            target = streamable_http_client(server["url"], http_client=http)
        else:
            target = StdioServerParameters(**server)
        async with Client(target, mode=mode) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"text__stats", "json__query", "runaway__spin", "load_skill"} <= names

            stats = await client.call_tool("text__stats", {"text": "two words"})
            assert stats.structured_content["words"] == 2
            stopped = await client.call_tool("runaway__hoard", {})
            assert stopped.is_error
            assert "limits.memory" in stopped.content[0].text

            prompt = await client.get_prompt("release__notes", {"arguments": "since 1.2"})
            assert "since 1.2" in prompt.messages[0].content.text
            skill = (await client.list_resources()).resources[0]
            assert "release-notes" in (await client.read_resource(skill.uri)).contents[0].text

    asyncio.run(converse())


@pytest.mark.parametrize("version", ["1", "2-legacy", "2-auto"])
def test_the_typescript_client(server, version):
    script = REPOSITORY / "tests/external/client.js"
    subprocess.run(["node", script, version, json.dumps(server)], check=True, timeout=120)


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector_finds_no_fault_in_schemas_or_skills(project, server, era):
    project.write("servers.json", json.dumps({"mcpServers": {"it": server}}))

    def inspect(method, *words):
        command = ["mcp-inspector", "--cli", "--config=servers.json", "--server=it"]
        command += ["--protocol-era", era, "--method", method, *words]
        env = {**os.environ, "HOME": str(project.folder)}
        return subprocess.check_output(command, cwd=project.folder, env=env, text=True, timeout=120)

    assert "github__search" in inspect("tools/list", "--strict")
    assert "release-notes" in inspect("skills/list", "--verify", "--require-digests")
    stats = inspect("tools/call", "--tool-name=text__stats", "--tool-arg", "text=two words")
    assert json.loads(stats)["structuredContent"]["words"] == 2

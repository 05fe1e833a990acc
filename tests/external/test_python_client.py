"""The official Python MCP client, against the sample plugins."""

import asyncio
import os

import pytest
from mcp import Client, StdioServerParameters

SERVER = StdioServerParameters(
    command="toolcrib",
    args=["serve", "--dir", os.environ["SAMPLES"]],
    env={"TOOLCRIB_CACHE": os.environ["TOOLCRIB_CACHE"]},
)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_lists_and_calls_the_samples(mode):
    async def converse():
        async with Client(SERVER, mode=mode) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"text__stats", "json__query", "runaway__spin"} <= names

            stats = await client.call_tool("text__stats", {"text": "two words"})
            assert stats.structured_content["words"] == 2

            stopped = await client.call_tool("runaway__hoard", {})
            assert stopped.is_error
            assert "limits.memory" in stopped.content[0].text

            arguments = {"json": "[20, 22]", "filter": "add"}
            total = await client.call_tool("json__query", arguments)
            assert total.content[0].text == "42\n"

    asyncio.run(converse())

"""Uses all of the SDK. Its twin in JavaScript has the same tools."""

import logging
import random
import urllib.request
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from toolcrib import (
    Content,
    InvalidArguments,
    Need,
    Output,
    Plugin,
    Setting,
    ToolError,
    http,
    invoke,
    progress,
)


@dataclass
class Settings:
    url: str = "https://example.test"


@dataclass
class Item:
    id: int
    count: int = 1


@dataclass
class Total:
    total: int


plugin = Plugin(
    settings=Settings,
    needs=[
        Need.net(Setting("url"), "to fetch").optional(),
        Need.query("example.test", "/graphql", "to ask").optional(),
        Need.secret("key", "example.test", "X-Key: {}", "KEY", "to sign in").optional(),
        Need.host("lookup", "to look up").optional(),
    ],
)


@plugin.tool
def count_vowels(text: str) -> str:
    """Counts vowels."""
    return str(sum(map(text.count, "aeiou")))


@plugin.tool(effect="destructive", idempotent=True)
def add(items: list[Item], start: int = 10) -> Total:
    """Adds up."""
    return Total(start + sum(item.count for item in items))


@plugin.tool
def media() -> Output:
    """Returns each kind of content."""
    parts = [
        Content.text("é😀"),
        Content.image("image/png", b"\0\xff"),
        Content.audio("audio/wav", b"\1"),
        Content.resource("a:text", "text/plain", "words"),
        Content.resource("a:blob", "font/ttf", b"\2"),
    ]
    return Output(parts, {"parts": 5})


@plugin.tool
def misbehave(how: str) -> str:
    """Ends in the named way."""
    print("printed", end="")
    logging.getLogger(__name__).warning("logged")
    progress(1, 2, "halfway")
    match how:
        case "refuse":
            raise InvalidArguments("no such thing")
        case "fail":
            raise ToolError("it is down")
        case "crash":
            raise RangeError("the guest's own words")
        case "invoke":
            return invoke("lookup", 1)
        case "import":
            __import__("numpy")
        case "late":
            return f"{datetime.strptime('2020 +0000', '%Y %z').year} {'é'.encode('cp1252')}"
        case "read":
            return Path("notes.txt").read_text()
        case "surrogate":
            return "a\ud800"
        case "spin":
            while True:
                pass
        case "hoard":
            kept = []
            while True:
                kept.append(bytearray(1 << 20))
    return str(random.random())


@plugin.tool
def send(path: str, method: str = "GET", headers: dict[str, str] | None = None) -> str:
    """Sends a request."""
    url = plugin.settings().url + path
    if method == "urllib":
        return urllib.request.urlopen(url).read().decode()
    response = http.request(method, url, headers, None if method == "GET" else b"body")
    return f"{response.status} {response.text()}"


class RangeError(Exception):
    pass

"""What a plugin asks the user for."""

from dataclasses import dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Setting:
    """The server at the URL in the setting of this name."""

    name: str


Server = str | Setting


@dataclass(frozen=True)
class Need:
    """A grant that the plugin asks for, and why. Unless it is optional, calls wait for it."""

    kind: str
    details: tuple[Any, ...]
    reason: str
    is_optional: bool = False

    @classmethod
    def read(cls, reason: str) -> Self:
        """A folder to read."""
        return cls("read", (), reason)

    @classmethod
    def write(cls, reason: str) -> Self:
        """A folder to read and write."""
        return cls("write", (), reason)

    @classmethod
    def env(cls, name: str, reason: str) -> Self:
        """An environment variable."""
        return cls("env", (name,), reason)

    @classmethod
    def host(cls, name: str, reason: str) -> Self:
        """A function of the embedding program."""
        return cls("host", (name,), reason)

    @classmethod
    def net(cls, server: Server, reason: str) -> Self:
        """HTTP requests to a server."""
        return cls("net", (server,), reason)

    @classmethod
    def query(cls, server: Server, path: str, reason: str) -> Self:
        """POST requests to `path` on a server, from tools that declare `read`."""
        return cls("query", (server, path), reason)

    @classmethod
    def secret(cls, name: str, server: Server, header: str, env: str, reason: str) -> Self:
        """A secret that the host adds to requests, in a header such as `X-Key: {}`."""
        return cls("secret", (name, server, header, env), reason)

    def optional(self) -> Self:
        """Lets the plugin be called without this."""
        return replace(self, is_optional=True)

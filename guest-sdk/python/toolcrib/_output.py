"""What a tool returns, and how it fails."""

from dataclasses import dataclass, field
from typing import Self


class ToolError(Exception):
    """The tool tried, and failed. Its message is all that the caller sees."""


class InvalidArguments(ToolError):
    """The arguments fit the schema, but make no sense."""


@dataclass(frozen=True)
class Content:
    """One part of a result: text, an image, a sound or a document."""

    kind: str
    data: str | bytes
    mime_type: str = ""
    uri: str = ""

    @classmethod
    def text(cls, text: str) -> Self:
        """Text."""
        return cls("text", text)

    @classmethod
    def image(cls, mime_type: str, data: bytes) -> Self:
        """The bytes of an image file."""
        return cls("image", bytes(data), mime_type)

    @classmethod
    def audio(cls, mime_type: str, data: bytes) -> Self:
        """The bytes of a sound file."""
        return cls("audio", bytes(data), mime_type)

    @classmethod
    def resource(cls, uri: str, mime_type: str, data: str | bytes) -> Self:
        """A document, and where it comes from."""
        return cls("resource", data if isinstance(data, str) else bytes(data), mime_type, uri)


@dataclass(frozen=True)
class Output:
    """A whole result: content to show, JSON for programs, or both."""

    content: list[Content] = field(default_factory=list)
    structured: object = None

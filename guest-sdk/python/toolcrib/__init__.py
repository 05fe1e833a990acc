"""Write Toolcrib plugins as plain Python functions."""

from . import http
from ._host import invoke, progress
from ._needs import Need, Setting
from ._output import Content, InvalidArguments, Output, ToolError
from ._plugin import Plugin

__all__ = [
    "Content",
    "InvalidArguments",
    "Need",
    "Output",
    "Plugin",
    "Setting",
    "ToolError",
    "http",
    "invoke",
    "progress",
]

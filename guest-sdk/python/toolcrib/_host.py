"""Calls to the host. In a native test there is none: nothing is granted, set or reported."""

import json
from typing import Any

from ._output import ToolError

# The generated bindings, which `_component` puts here before it loads the plugin.
bindings: Any = None


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Tells the caller that `done` of `total` steps are done."""
    if bindings:
        bindings.progress(float(done), None if total is None else float(total), message)


def invoke(name: str, arguments: object = None) -> Any:
    """Calls a function of the program that embeds Toolcrib, if `allow.host` grants it."""
    if not bindings:
        raise ToolError("a native test has no host functions")
    try:
        return json.loads(bindings.invoke(name, json.dumps(arguments)))
    except bindings.Err as error:
        raise ToolError(f"{name}: {error.value.value}") from None


def settings() -> Any:
    return json.loads(bindings.settings()) if bindings else {}

from typing import Annotated

from toolcrib import Plugin

plugin = Plugin()


@plugin.tool(effect="read")
def greet(name: Annotated[str, "Whom to greet."]) -> str:
    """Greets someone."""
    return f"Hello, {name}!"

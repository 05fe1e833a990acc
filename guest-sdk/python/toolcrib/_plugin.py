"""The table of tools that the decorator fills in."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_type_hints, overload

from . import _host
from ._needs import Need
from ._output import Content, InvalidArguments, Output
from ._shapes import REQUIRED, Shape, record, shape_of, to_json

Effect = Literal["read", "write", "update", "destructive"]
Function = TypeVar("Function", bound=Callable[..., Any])

# What these return is shown as it is. Anything else is JSON.
_SHOWN = (str, NoneType, Content, list[Content], Output)


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]
    description: str
    input: Shape
    output: Shape | None
    effect: Effect | None
    idempotent: bool
    auto_inherit: bool


class Plugin:
    """A plugin's tools. `plugin.py` has one of these, named `plugin`.

    `settings` is a dataclass or a TypedDict. With `stateful`, each caller keeps one instance.
    """

    def __init__(
        self, *, needs: Sequence[Need] = (), settings: type | None = None, stateful: bool = False
    ) -> None:
        self.tools: dict[str, Tool] = {}
        self.needs = needs
        self.settings_shape = shape_of(settings) if settings else None
        self.stateful = stateful

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        auto_inherit: bool = False,
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        effect: Effect | None = None,
        idempotent: bool = False,
        auto_inherit: bool = False,
    ) -> Any:
        """Makes a function a tool. Its docstring is the description, and its hints the schemas."""

        def add(function: Function) -> Function:
            key = name or function.__name__
            try:
                if key in self.tools:
                    raise TypeError("another tool has this name")
                if effect not in (None, *get_args(Effect)):
                    raise TypeError(f"its effect is none of {get_args(Effect)}")
                self.tools[key] = Tool(function, *_read(function), effect, idempotent, auto_inherit)
            except TypeError as error:
                raise TypeError(f"`{key}` cannot be a tool: {error}") from None
            except RecursionError:
                raise TypeError(f"`{key}` cannot be a tool: a type of it contains itself") from None
            return function

        return add(function) if function else add

    def settings(self) -> Any:
        """The user's settings, as the type that this plugin was given."""
        given = _host.settings()
        return self.settings_shape.read(given) if self.settings_shape else given

    def call(self, name: str, arguments: str) -> tuple[list[Content], str | None]:
        """Calls a tool through JSON, as the host does. Returns its content and its JSON text."""
        tool = self.tools[name]
        try:
            keywords = tool.input.read(json.loads(arguments))
        except ValueError as error:
            raise InvalidArguments(str(error)) from error
        match tool.function(**keywords):
            case value if tool.output:
                return [], to_json(value)
            case None:
                return [], None
            case str(text):
                return [Content.text(text)], None
            case Content() as content:
                return [content], None
            case [*contents] if contents and all(isinstance(part, Content) for part in contents):
                return contents, None
            case Output(contents, structured):
                return contents, None if structured is None else to_json(structured)
            case value:
                return [], to_json(value)


def _read(function: Callable[..., Any]) -> tuple[str, Shape, Shape | None]:
    description = inspect.getdoc(function)
    if not description:
        raise TypeError("it needs a docstring, which tells a model what it does")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError("a tool is a plain function, without `async` or `yield`")
    hints = get_type_hints(function, include_extras=True)
    fields = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be passed by name")
        if name not in hints:
            raise TypeError(f"`{name}` needs a type hint")
        is_required = parameter.default is parameter.empty
        fields[name] = (hints[name], REQUIRED if is_required else parameter.default)
    returned = get_type_hints(function).get("return", NoneType)
    is_shown = returned in _SHOWN or returned in (Any, str | None)
    return description, record(fields), None if is_shown else shape_of(hints["return"])

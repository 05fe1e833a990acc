"""From type hints to schemas and values, with no sandbox."""

import enum
import json
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from jsonschema import validate
from toolcrib import InvalidArguments, Plugin


class Colour(enum.Enum):
    RED = "red"


class Options(TypedDict):
    loud: bool
    when: NotRequired[date]


@dataclass
class Box:
    colour: Colour = Colour.RED
    tags: set[str] = field(default_factory=set)


@dataclass
class Tree:
    children: list["Tree"]


def plugin_with(hint, seen):
    def echo(value: hint) -> hint:
        """Echoes."""
        seen.append(value)
        return value

    plugin = Plugin()
    plugin.tool(echo)
    return plugin


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (int, 2**70, 2**70),
        (float, 1, 1.0),
        (bytes, "AP8=", b"\0\xff"),
        (Literal["a", 1], 1, 1),
        (date | None, None, None),
        (list[int] | str, [1], [1]),
        (tuple[int, date], [1, "2020-02-29"], (1, date(2020, 2, 29))),
        (tuple[Colour, ...], ["red"], (Colour.RED,)),
        (Options, {"loud": True, "when": "2020-01-01"}, {"loud": True, "when": date(2020, 1, 1)}),
        (dict[str, Box], {"a": {"colour": "red", "tags": ["x"]}}, {"a": Box(tags={"x"})}),
        (Annotated[int, "A count.", {"minimum": 1}], 1, 1),
    ],
)
def test_a_value_arrives_as_its_type_and_returns_unchanged(hint, given, expected):
    seen = []
    plugin = plugin_with(hint, seen)
    validate({"value": given}, plugin.tools["echo"].input.schema)
    _, returned = plugin.call("echo", json.dumps({"value": given}))
    assert (seen, type(seen[0])) == ([expected], type(expected))
    assert json.loads(returned) == given
    validate(given, plugin.tools["echo"].output.schema)


def test_a_string_that_is_no_date_is_the_callers_mistake():
    with pytest.raises(InvalidArguments, match="tomorrow"):
        plugin_with(date, []).call("echo", '{"value": "tomorrow"}')


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        (complex, "no JSON form"),
        (dict[int, str], "no JSON form"),
        (date | str, "cannot say which"),
        (Tree, "contains itself"),
    ],
)
def test_a_type_that_json_cannot_carry_is_refused(hint, words):
    with pytest.raises(TypeError, match=f"`echo` cannot be a tool: .*{words}"):
        plugin_with(hint, [])

"""JSON Schemas from type hints, and the conversion of JSON to and from those types."""

import dataclasses
import enum
import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

Schema = dict[str, Any]
# In place of a default: the property has to be there, or may be left out with no value to show.
REQUIRED, OMITTABLE = object(), object()


def _same(value: Any) -> Any:
    return value


class Shape(NamedTuple):
    schema: Schema
    # Turns JSON that fits the schema into the type.
    read: Callable[[Any], Any] = _same


_SIMPLE: dict[object, Shape] = {
    Any: Shape({}),
    object: Shape({}),
    NoneType: Shape({"type": "null"}),
    str: Shape({"type": "string"}),
    bool: Shape({"type": "boolean"}),
    # JSON Schema takes 1.0 for an integer.
    int: Shape({"type": "integer"}, int),
    float: Shape({"type": "number"}, float),
    bytes: Shape(
        {"type": "string", "contentEncoding": "base64"},
        lambda text: b64decode(text, validate=True),
    ),
    date: Shape({"type": "string", "format": "date"}, date.fromisoformat),
    datetime: Shape({"type": "string", "format": "date-time"}, datetime.fromisoformat),
}


def shape_of(hint: Any) -> Shape:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        schema, read = shape_of(arguments[0])
        for note in arguments[1:]:
            schema = schema | (note if isinstance(note, dict) else {"description": str(note)})
        return Shape(schema, read)
    if origin in (Required, NotRequired):
        return shape_of(arguments[0])
    if origin is Literal:
        return Shape({"enum": list(arguments)})
    if origin in (Union, UnionType):
        return _union(arguments)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return _tuple([shape_of(argument) for argument in arguments])
    if origin in (list, Sequence, tuple, set, frozenset):
        item = shape_of(arguments[0] if arguments else Any)
        collect = list if origin is Sequence else origin
        schema = {"type": "array", "items": item.schema}
        return Shape(schema, lambda items: collect(map(item.read, items)))
    if origin in (dict, Mapping) and arguments[:1] in ((), (str,)):
        value = shape_of(arguments[1] if arguments else Any)
        schema = {"type": "object", "additionalProperties": value.schema}
        return Shape(schema, lambda given: {key: value.read(given[key]) for key in given})
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    return _class(hint)


def record(fields: Mapping[str, tuple[Any, object]], make: Callable[..., Any] = dict) -> Shape:
    """An object, from each property's hint and default."""
    shapes = {name: shape_of(hint) for name, (hint, _) in fields.items()}
    properties = {name: shape.schema for name, shape in shapes.items()}
    for name, (_, default) in fields.items():
        if all(default is not none for none in (REQUIRED, OMITTABLE, None)):
            properties[name] = properties[name] | {"default": json.loads(to_json(default))}
    schema = {
        "type": "object",
        "properties": properties,
        "required": [name for name, (_, default) in fields.items() if default is REQUIRED],
        "additionalProperties": False,
    }
    return Shape(schema, lambda given: make(**{key: shapes[key].read(given[key]) for key in given}))


def _class(hint: Any) -> Shape:
    if isinstance(hint, enum.EnumType):
        members: Mapping[str, enum.Enum] = hint.__members__
        return Shape({"enum": [member.value for member in members.values()]}, hint)
    if is_typeddict(hint):
        hints = get_type_hints(hint, include_extras=True)
        required = hint.__required_keys__
        return record(
            {key: (hints[key], REQUIRED if key in required else OMITTABLE) for key in hints}
        )
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint, include_extras=True)
        fields = dataclasses.fields(hint)
        return record({field.name: (hints[field.name], _default(field)) for field in fields}, hint)
    raise TypeError(f"{hint!r} has no JSON form. Use plain types, enums, dataclasses or TypedDicts")


def _default(field: dataclasses.Field[Any]) -> object:
    if field.default is not dataclasses.MISSING:
        return field.default
    return REQUIRED if field.default_factory is dataclasses.MISSING else OMITTABLE


def _tuple(items: list[Shape]) -> Shape:
    schema = {
        "type": "array",
        "prefixItems": [item.schema for item in items],
        "minItems": len(items),
        "maxItems": len(items),
    }
    return Shape(schema, lambda given: tuple(i.read(v) for i, v in zip(items, given, strict=True)))


def _union(hints: tuple[Any, ...]) -> Shape:
    schema = {"anyOf": [shape_of(hint).schema for hint in hints]}
    others = [hint for hint in hints if hint is not NoneType]
    if len(others) == 1:
        read = shape_of(others[0]).read
        return Shape(schema, lambda value: None if value is None else read(value))
    if not all(map(_is_plain, others)):
        raise TypeError(f"JSON cannot say which of {others} it is. Join only plain types with `|`")
    return Shape(schema)


def _is_plain(hint: Any) -> bool:
    """Whether JSON parses to this type by itself."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (list, dict, Union, UnionType):
        return all(map(_is_plain, arguments))
    return origin in (str, int, float, bool, NoneType, Any, Literal)


def to_json(value: object) -> str:
    return _ENCODER.encode(value)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_ENCODER = json.JSONEncoder(
    default=_plain, ensure_ascii=False, allow_nan=False, separators=(",", ":")
)

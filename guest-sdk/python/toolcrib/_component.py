"""The component's exports. This runs once, at build time, and the result is the plugin."""

import importlib
import linecache
import logging
import sys
import tomllib
import traceback
import urllib.request
from pathlib import Path
from typing import Any

from componentize_py_types import Err

try:
    from wit.exports.toolcrib.plugin_v0_1 import toolkit as wit
    from wit.imports.toolcrib.plugin_v0_1 import host
except ModuleNotFoundError:
    raise ImportError(
        "Toolcrib needs componentize-py 0.26 or later. Run `pip install --upgrade componentize-py`"
    ) from None

from . import _host, http
from ._library import StandardLibrary
from ._needs import Need, Server, Setting
from ._output import Content, InvalidArguments, ToolError
from ._plugin import Plugin, Tool
from ._shapes import Shape, to_json


class _Logs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = host.Level(min(max(record.levelno // 10 - 1, 0), 3))
        host.log(level, _text(self.format(record)))


def _load() -> tuple[Plugin, Path]:
    urllib.request.install_opener(http.opener)
    module = importlib.import_module("plugin")
    if not isinstance(getattr(module, "plugin", None), Plugin):
        raise TypeError("plugin.py needs the line `plugin = Plugin()`")

    # Not before now, since there is no host at build time.
    _host.bindings = host
    logging.root.addHandler(_Logs())
    if logging.root.level == logging.WARNING:
        logging.root.setLevel(logging.INFO)
    return module.plugin, Path(module.__file__ or "").parent


def _seal() -> None:
    """Stops Python from looking for its own files, which the host would take for a refused read."""
    builtin, frozen = sys.meta_path[:2]
    sys.meta_path[:] = [builtin, frozen, StandardLibrary()]
    vars(linecache).update(checkcache=lambda *_: None, updatecache=lambda *_: [])


def _manifest(project: dict[str, Any]) -> Any:
    return wit.Manifest(
        project.get("version", ""),
        project.get("description", ""),
        [_tool(name, tool) for name, tool in plugin.tools.items()],
        _schema(plugin.settings_shape),
        [wit.Need(_grant(need), need.reason, need.is_optional) for need in plugin.needs],
        plugin.stateful,
    )


def _tool(name: str, tool: Tool) -> Any:
    effect = wit.Effect[tool.effect.upper()] if tool.effect else None
    schemas = to_json(tool.input.schema), _schema(tool.output)
    return wit.Tool(name, tool.description, *schemas, effect, tool.idempotent, tool.auto_inherit)


def _schema(shape: Shape | None) -> str | None:
    return to_json(shape.schema) if shape else None


def _grant(need: Need) -> Any:
    match need.kind, need.details:
        case "net", (server,):
            return wit.Grant_Net(_server(server))
        case "query", (server, path):
            return wit.Grant_Query(wit.Endpoint(_server(server), path))
        case "secret", (name, server, header, env):
            return wit.Grant_Secret(wit.Secret(name, _server(server), header, env))
        case kind, details:
            return getattr(wit, f"Grant_{kind.title()}")(*details)


def _server(server: Server) -> Any:
    return (
        wit.Server_Setting(server.name) if isinstance(server, Setting) else wit.Server_Fixed(server)
    )


def _block(content: Content) -> Any:
    data = content.data
    if content.kind == "resource":
        body = wit.Body_Text(_text(data)) if isinstance(data, str) else wit.Body_Blob(data)
        return wit.Block_Resource(wit.Document(content.uri, content.mime_type, body))
    if isinstance(data, str):
        return wit.Block_Text(_text(data))
    return getattr(wit, f"Block_{content.kind.title()}")(wit.Media(content.mime_type, data))


def _text(text: str) -> str:
    """Half of a surrogate pair would crash the bindings."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _print_traceback(error: BaseException) -> None:
    """Python's own would parse each line, and a line that does not parse makes it open a file."""
    print(f"{type(error).__name__}: {error}", file=sys.stderr)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).parent == Path(__file__).parent:
            continue
        place = f"{frame.filename.removeprefix(f'{folder}/')}:{frame.lineno}"
        print(f"{frame.name} at {place}    {frame.line or ''}".rstrip(), file=sys.stderr)
    if error.__cause__:
        print("caused by", end=" ", file=sys.stderr)
        _print_traceback(error.__cause__)


@wit.guest
class Toolkit:
    def describe(self) -> Any:
        return _MANIFEST

    def call(self, tool: str, arguments: str) -> Any:
        failure: wit.Error
        try:
            content, structured = plugin.call(tool, arguments)
            return wit.Output([_block(part) for part in content], structured and _text(structured))
        except InvalidArguments as error:
            failure = wit.Error_InvalidArguments(_text(str(error)))
        except ToolError as error:
            failure = wit.Error_Failed(_text(str(error)))
        except (Exception, SystemExit) as error:  # noqa: BLE001
            _print_traceback(error)
            failure = wit.Error_Failed(_text(f"{type(error).__name__}: {error}"))
        finally:
            sys.stdout.flush()
        raise Err(failure)


plugin, folder = _load()
_MANIFEST = _manifest(tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"])
_seal()

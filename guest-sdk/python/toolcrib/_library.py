"""Python's standard library, for the imports that happen when there are no files to import from.

The library imports much of itself at first use: `Counter.most_common` needs `heapq`, for one.
"""

import json
import os
import zlib
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_OF_NO_USE = {
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
}


class StandardLibrary:
    """A finder and a loader, which keeps the compressed source of each module."""

    def __init__(self) -> None:
        root = Path(json.__file__).parents[1]
        self.sources: dict[str, bytes] = {}
        for folder, folders, files in os.walk(root):
            folders[:] = set(folders) - _OF_NO_USE
            for path in (Path(folder, file) for file in files if file.endswith(".py")):
                name = ".".join(path.relative_to(root).with_suffix("").parts)
                self.sources[name] = zlib.compress(path.read_bytes(), 1)

    def find_spec(self, name: str, *_: object) -> ModuleSpec:
        is_package = f"{name}.__init__" in self.sources
        if not (is_package or name in self.sources):
            advice = "Beside the standard library, it has what plugin.py imports at its top"
            raise ModuleNotFoundError(f"`{name}` is not in the plugin. {advice}", name=name)
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        source = zlib.decompress(self.sources.get(name) or self.sources[f"{name}.__init__"])
        exec(compile(source, f"<{name}>", "exec", dont_inherit=True), vars(module))  # noqa: S102

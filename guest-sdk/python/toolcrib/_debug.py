"""The component's exports, with the project's source kept for tracebacks."""

import linecache
import sys
from pathlib import Path

from ._component import Toolkit, folder

__all__ = ["Toolkit"]

for module in sys.modules.values():
    file = getattr(module, "__file__", None) or ""
    if file.endswith(".py") and Path(file).is_relative_to(folder):
        lines = Path(file).read_text("utf-8-sig", errors="replace").splitlines(keepends=True)
        linecache.cache[file] = (0, None, lines, file)

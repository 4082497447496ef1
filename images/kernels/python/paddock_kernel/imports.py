"""What a cell may import, and where imports look.

`allowed_imports` is a guard rail, not a boundary. It checks the user's own imports, and not those
that a library makes.
"""

import builtins
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any

from . import installed
from .errors import is_user_file

_import = builtins.__import__
_import_module = importlib.import_module
_allowed: list[str] | None = None
own_path: list[str] = []
"""sys.path, before any cell changed it."""


def restrict(allowed: list[str] | None) -> None:
    global _allowed
    if allowed == _allowed:
        return
    _allowed = allowed
    vars(builtins)["__import__"] = _import if allowed is None else _checked_import
    vars(importlib)["import_module"] = _import_module if allowed is None else _checked_import_module


def _checked_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    # C code imports on behalf of whichever frame called it, and always passes an empty list.
    from_c = fromlist == [] and globals is not None
    if level == 0 and not from_c and _is_user_code(sys._getframe().f_back):
        _check(name, fromlist or ())
    return _import(name, globals, locals, fromlist, level)


def _checked_import_module(name: str, package: str | None = None) -> ModuleType:
    if _is_user_code(sys._getframe().f_back):
        _check(f"{package}{name}" if name.startswith(".") else name, ())
    return _import_module(name, package)


def _is_user_code(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_filename == "<string>":  # exec() is its caller's doing
        frame = frame.f_back
    return frame is not None and is_user_file(frame.f_code.co_filename)


def _check(name: str, members: Sequence[str]) -> None:
    if _allowed is None:
        return
    prefixes = tuple(f"{module}." for module in [*_allowed, "__future__"])
    if all(f"{name}.{member}.".startswith(prefixes) for member in members or [""]):
        return
    listed = ", ".join(_allowed) or "none"
    raise ImportError(f"Importing {name!r} is not allowed here. Allowed imports: {listed}.")


class _LastLook:
    """Python caches folder listings, and would miss a module that the cell has just installed."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None:
            return None
        here = os.getcwd() if os.path.exists(".") else ""
        given = [os.path.normpath(entry) for entry in os.getenv("PYTHONPATH", "").split(":")]
        for entry in (here, *given):
            sys.path_importer_cache.pop(entry, None)
        installed.refresh()
        return PathFinder.find_spec(name)


def search_workspace() -> None:
    """Adds the working folder, and the place where `pip install` writes."""
    sys.path.insert(0, "")
    installed.begin()
    sys.meta_path.append(_LastLook)
    own_path[:] = sys.path

"""Standard input and output, as a cell sees them.

Nothing is buffered, in Python or in C, so all writers stay in order and a crash loses no output.
"""

import builtins
import contextlib
import ctypes
import functools
import io
import os
import sys
from typing import Any, NoReturn

from paddock_site import after_import

from .channel import set_aside

_libc = ctypes.CDLL(None)
_print = builtins.print
_input = builtins.input
_originals: dict[int, int] = {}


@functools.wraps(_print)
def _print_at_once(*values: object, file: Any = None, **options: Any) -> None:
    # print() writes piece by piece, which would mix the lines of threads and processes.
    file = sys.stdout if file is None else file
    if (file is sys.__stdout__ or file is sys.__stderr__) and file is not None:
        line = io.StringIO()
        _print(*values, file=line, **options)
        file.write(line.getvalue())
    else:
        _print(*values, file=file, **options)


def _refuse_input(prompt: object = "", stream: object = None) -> NoReturn:
    asked = f" to {str(prompt).strip()!r}" if prompt else ""
    raise EOFError(f"Nobody can type an answer{asked} in the sandbox. Put the value in the code.")


@functools.wraps(_input)
def _input_if_supplied(prompt: object = "") -> str:
    if sys.stdin is sys.__stdin__:
        _refuse_input(prompt)
    return _input(prompt)


def install() -> None:
    vars(builtins).update(print=_print_at_once, input=_input_if_supplied)
    after_import("getpass", lambda getpass: setattr(getpass, "getpass", _refuse_input))


def attach() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        _originals[descriptor] = set_aside(descriptor)
        _open(descriptor, name)


def _open(descriptor: int, name: str) -> None:
    raw = _WholeWrites(descriptor, "w", closefd=False)
    raw.name = f"<{name}>"
    stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


class _WholeWrites(io.FileIO):
    """A signal can cut a write to a pipe short, and a text stream would lose the rest."""

    def write(self, data: Any, /) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            rest = rest[os.write(self.fileno(), rest) :]
        return size


def repair() -> None:
    """Reopens what an earlier cell closed."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        try:
            os.get_inheritable(descriptor)
        except OSError:
            os.dup2(_originals[descriptor], descriptor)
        try:
            usable = not getattr(getattr(sys, name), "closed", False)
        except (AttributeError, ValueError):  # deleted, or detached from its buffer
            usable = False
        if not usable:
            _open(descriptor, name)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # a cell can put anything there
            stream.flush()
    _libc.fflush(None)


def warn(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="replace"))

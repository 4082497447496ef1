"""Standard input and output, as a cell sees them.

Nothing is buffered, in Python or in C, so all writers stay in order and a crash loses no output.
What an earlier cell's thread or task prints goes to stderr, with a mark on each line.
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

from . import origins
from .channel import set_aside

_libc = ctypes.CDLL(None)
_print = builtins.print
_input = builtins.input
_write_once = io.FileIO.write
_originals: dict[int, int] = {}
_has_input = False
_in_mid_line: set[int] = set()  # earlier cells whose last line is unfinished


@functools.wraps(_print)
def _print_at_once(*values: object, file: Any = None, **options: Any) -> None:
    # print() writes piece by piece, which would mix the lines of threads and processes.
    file = sys.stdout if file is None else file
    if (file is not sys.__stdout__ and file is not sys.__stderr__) or file is None:
        _print(*values, file=file, **options)
    elif options:
        line = io.StringIO()
        _print(*values, file=line, **options)
        file.write(line.getvalue())
    elif len(values) == 1:
        file.write(f"{values[0]!s}\n")
    else:
        file.write(" ".join(map(str, values)) + "\n")


def _refuse_input(prompt: object = "", stream: object = None) -> NoReturn:
    asked = f" to {str(prompt).strip()!r}" if prompt else ""
    raise EOFError(f"Nobody can type an answer{asked} in the sandbox. Put the value in the code.")


@functools.wraps(_input)
def _input_if_supplied(prompt: object = "") -> str:
    if sys.stdin is sys.__stdin__ and not _has_input:
        _refuse_input(prompt)
    return _input(prompt)


def install() -> None:
    vars(builtins).update(print=_print_at_once, input=_input_if_supplied)
    after_import("getpass", lambda getpass: setattr(getpass, "getpass", _refuse_input))


def attach() -> None:
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        _originals[descriptor] = set_aside(descriptor)
        _open(descriptor, name)


def own_descriptors() -> set[int]:
    """Those that lead to the guest. A cell may have put something else at 1 or 2."""
    own = set(_originals.values())
    for descriptor, original in _originals.items():
        with contextlib.suppress(OSError):
            if os.path.sameopenfile(descriptor, original):
                own.add(descriptor)
    return own


def open_input() -> None:
    """Makes descriptor 0 a pipe, which the guest opens through /proc."""
    reading, writing = os.pipe()
    os.close(writing)
    _replace_input(reading, has_input=True)


def close_input() -> None:
    _replace_input(os.open(os.devnull, os.O_RDONLY), has_input=False)


def _replace_input(descriptor: int, has_input: bool) -> None:
    global _has_input
    _has_input = has_input
    if descriptor == 0:  # a cell had closed it
        os.set_inheritable(0, True)
    else:
        os.dup2(descriptor, 0)
        os.close(descriptor)
    # A new stream, since the old one knows whether its file could seek, and may hold a buffer.
    stream = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115
    vars(sys).update(stdin=stream, __stdin__=stream)


def _open(descriptor: int, name: str) -> None:
    raw = _WholeWrites(descriptor, "w", closefd=False)
    raw.name = f"<{name}>"
    stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


class _WholeWrites(io.FileIO):
    """A signal can cut a write to a pipe short, and a text stream would lose the rest."""

    def write(self, data: Any, /) -> int:
        if type(data) is not bytes:
            data = memoryview(data).cast("B")
        if cell := origins.earlier_cell():
            _write_all(2, memoryview(_marked(bytes(data), cell)))
        elif (written := _write_once(self, data)) != len(data):
            _write_all(self.fileno(), memoryview(data)[written:])
        return len(data)


def _write_all(descriptor: int, rest: memoryview) -> None:
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _marked(text: bytes, cell: int) -> bytes:
    mark = b"[earlier work, cell %d] " % cell
    marked = bytearray()
    for line in text.splitlines(keepends=True):
        marked += line if cell in _in_mid_line else mark + line
        if line.endswith((b"\n", b"\r")):
            _in_mid_line.discard(cell)
        else:
            _in_mid_line.add(cell)
    return bytes(marked)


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

"""Pickles a context's variables, in a fork of its kernel, for images/state.

It sends messages: V names the variable that follows, D is some of the pickle, and C asks for a new
piece. The last is F if all went well, X if that variable broke the pickler, or P for a problem.
"""

import contextlib
import json
import os
import pickletools
import socket
import sys
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from . import environment, imports, randomness, revival
from .channel import HEADER
from .pickler import Pickler
from .shell import Shell

LARGEST_CHUNK = (1 << 20) - 4  # with its length, it fills a piece
MANY_ITEMS, MEMO_STEP = 5000, 4096
LARGE_VARIABLE, LARGE_BUFFER = 16 << 10, 256 << 10


def connect(address: str) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(None)  # whatever the code has made the default
    try:
        peer.connect(f"\0{address}")
    except OSError:
        peer.close()
        raise
    return peer


def send(peer: socket.socket, kind: bytes, value: object = None) -> None:
    body = json.dumps(value).encode()
    peer.sendall(HEADER.pack(kind, len(body)) + body)


def refuse(address: str, why: str) -> None:
    with contextlib.suppress(OSError), connect(address) as peer:
        send(peer, b"P", why)


class _Output:
    """Gives each large variable and buffer its own pieces, which stay the same while it does."""

    def __init__(self, peer: socket.socket) -> None:
        self.last = memoryview(b"")
        self._peer = peer
        self._size = 0

    def begin(self, name: str | None) -> None:
        if self._size >= LARGE_VARIABLE:
            send(self._peer, b"C")
        self._size = 0
        send(self._peer, b"V", name)

    def write(self, data: Any) -> None:
        view = self.last = data.raw() if hasattr(data, "raw") else memoryview(data)
        if len(view) >= (LARGE_BUFFER if self._size else LARGE_VARIABLE):
            send(self._peer, b"C")
        for start in range(0, len(view), LARGEST_CHUNK):
            chunk = view[start : start + LARGEST_CHUNK]
            self._peer.sendall(HEADER.pack(b"D", len(chunk)))
            self._peer.sendall(chunk)
        if len(view) >= LARGE_BUFFER:
            send(self._peer, b"C")
        self._size += len(view)


def save_and_exit(address: str, shell: Shell, has_background_work: bool) -> NoReturn:
    try:
        _step_aside()
        peer = connect(address)
        options = json.loads(peer.makefile("rb").readline())
        if not options["last"]:
            os.nice(19)
        try:
            _save(_Output(peer), shell, options["skipped"])
            send(peer, b"F", has_background_work)
        except BaseException:
            send(peer, b"X")
    finally:
        os._exit(0)


def _step_aside() -> None:
    """It prints nothing into a cell's output, and is the first to go at the memory limit."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(nothing, descriptor)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def _save(output: _Output, shell: Shell, skipped: list[str]) -> None:
    variables = shell.variables()
    # Modules and definitions come first, since the code that revives an object may use them.
    names = [name for name in variables if name not in skipped]
    names.sort(key=lambda name: _rank(type(variables[name])))
    large = [name for name in names if _has_many_items(variables[name])]
    for part in (_modules(), _surroundings(shell), (names, large, skipped)):
        output.begin(None)
        Pickler(output).dump(part)
    pickler = Pickler(output)
    for name in names:
        if name in large:
            _align_memo(pickler, output)
        output.begin(name)
        pickler.dump(variables[name])
    output.begin(None)


def _has_many_items(value: Any) -> bool:
    return type(value) in revival.CONTAINERS and len(value) >= MANY_ITEMS


def _align_memo(pickler: Pickler, output: _Output) -> None:
    """A pickle refers to its objects by number, so one more in an earlier variable would change all
    of a later one. This rounds the count up, with two pickles that the loader drops."""
    output.begin(None)
    marker: list[None] = []
    pickler.dump([marker, marker])  # the second is a reference, by the newest number
    newest = [number for _, number, _ in pickletools.genops(bytes(output.last))][-3]
    pickler.dump([[] for _ in range(-int(newest or 0) % MEMO_STEP)])


def _rank(kind: type) -> int:
    if issubclass(kind, ModuleType):
        return 0
    return 1 if issubclass(kind, FunctionType | type) else 2


def _modules() -> list[str]:
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and getattr(vars(module).get("__spec__"), "name", None) == name
    ]


def _surroundings(shell: Shell) -> dict[str, object]:
    try:
        folder = os.getcwd()
    except OSError:  # it has been removed
        folder = None
    return {
        "folder": folder,
        "path": [os.fspath(entry) for entry in sys.path if isinstance(entry, str | os.PathLike)],
        "own_path": imports.own_path,
        "environment": environment.changes(),
        "random": randomness.global_states(),
        "compiler_flags": shell.compile.flags,
    }

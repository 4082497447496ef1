"""Reaching the workspace's entries by descriptor, so that no link is followed at any depth."""

import os
import signal
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NotRequired, TypedDict

WORKSPACE = "/home/user"
EXTENT = struct.Struct("<QI")
"""A file's contents are extents: an offset, a length and the bytes. A length of 0 ends them, and
its offset is the file's size, or VANISHED."""
VANISHED = 2**64 - 1


class Entry(TypedDict):
    path: str  # relative, and empty for the workspace itself
    mode: int  # with the type
    times: tuple[int, int]  # of access and of change, in nanoseconds
    target: NotRequired[str]  # of a symbolic link
    same_as: NotRequired[str]  # the earlier path of a hard link
    attributes: NotRequired[dict[str, str]]  # their values in hexadecimal


def by_name(descriptor: int) -> str:
    """For the calls that do not take an O_PATH descriptor."""
    return f"/proc/self/fd/{descriptor}"


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def permitted(descriptor: int, rights: int) -> Iterator[None]:
    """Lends the owner rights that it has denied itself, as mode 000 does."""
    status = os.fstat(descriptor)
    if status.st_mode & rights == rights or status.st_uid != os.getuid():
        yield
        return
    # A cancel is a SIGTERM, and must not leave the mode changed.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.chmod(by_name(descriptor), status.st_mode | rights)
    try:
        yield
    finally:
        os.chmod(by_name(descriptor), status.st_mode)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _step(folder: int, name: str) -> int:
    try:
        return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except PermissionError:
        with permitted(folder, 0o100):
            return os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)


class Finder:
    """Remembers the last folder, since entries come folder by folder."""

    def __init__(self) -> None:
        self._root = os.open(WORKSPACE, os.O_PATH)
        self._path, self._folder = "", os.dup(self._root)

    def parent(self, path: str) -> tuple[int, str]:
        """The folder, which lasts until the next call, and the name in it."""
        above, _, name = path.rpartition("/")
        if above != self._path:
            is_below = above.startswith(self._path + "/")
            folder = os.dup(self._folder if is_below else self._root)
            for part in above[len(self._path) + 1 if is_below else 0 :].split("/"):
                with closing(folder):
                    folder = _step(folder, part or ".")
            os.close(self._folder)
            self._path, self._folder = above, folder
        return self._folder, name

    def find(self, path: str) -> int:
        """A new O_PATH descriptor of the entry itself."""
        return _step(*self.parent(path)) if path else os.dup(self._root)

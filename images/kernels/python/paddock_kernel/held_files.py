"""The files that a standby has open for writing. They are not rolled back with its variables."""

import fcntl
import os
from typing import NamedTuple

LOG_ENDINGS = (".wal", "-wal", "-journal")  # where a database puts its changes first

Stamp = tuple[int, int, int] | None


class Held(NamedTuple):
    descriptor: int
    path: str
    stamps: list[Stamp]
    was_locked: bool
    was_at_end: bool


_held: list[Held] = []


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _stamps(path: str) -> list[Stamp]:
    return [_stamp(path + ending) for ending in ("", *LOG_ENDINGS)]


def _is_locked(reopened: int) -> bool:
    try:
        os.lockf(reopened, os.F_TEST, 0)
        fcntl.flock(reopened, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.flock(reopened, fcntl.LOCK_UN)
    return False


def note(descriptor: int, reopened: int, size: int) -> None:
    """In a new fork, while the kernel waits for it. `reopened` is at the file's start."""
    path = os.readlink(f"/proc/self/fd/{descriptor}")
    is_at_end = os.lseek(descriptor, 0, os.SEEK_CUR) == size
    _held.append(Held(descriptor, path, _stamps(path), _is_locked(reopened), is_at_end))


def catch_up() -> str | None:
    """Has each writer go on after what the cell wrote. Returns the path of a file that rules the
    rollback out: whatever locked it trusts its own memory of it, and would now corrupt it."""
    held = _held[:]
    _held.clear()
    for file in held:
        if file.was_locked and _stamps(file.path) != file.stamps:
            return file.path
    for file in held:
        if file.was_at_end:
            os.lseek(file.descriptor, 0, os.SEEK_END)
    return None

"""Flushes the files that a cell leaves open, as a script's exit would, so that they can be fetched.

Finding a descriptor's Python objects takes a walk of the heap, so that is done once for each.
"""

import contextlib
import fcntl
import gc
import io
import os
import stat
import weakref
from typing import Any

from . import short_paths

_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
_WRITING = os.O_WRONLY | os.O_RDWR

_searched: set[tuple[int, int]] = set()
_files: list[weakref.ref[Any]] = []


def _being_written() -> set[tuple[int, int]]:
    """Each regular file's descriptor and inode."""
    found = set()
    for descriptor in short_paths.own_numbers("fd"):
        if descriptor <= 2:
            continue
        try:
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & _WRITING:
                found.add((descriptor, status.st_ino))
        except OSError:  # the listing's own
            continue
    return found


def _search(descriptors: set[int]) -> None:
    _files.clear()
    for candidate in gc.get_objects() if descriptors else ():
        if type(candidate) in _BUFFERED:
            with contextlib.suppress(Exception):  # it may wrap any object of the user's
                if candidate.fileno() in descriptors:
                    _files.append(weakref.ref(candidate))


def _flush_known() -> bool:
    """False if one has gone, since the same file may be open again under the same descriptor."""
    all_open = True
    for reference in _files:
        file: Any = reference()
        try:
            file.flush()
        except Exception:  # if it is still open, the code meets that at its next write
            all_open = False
    return all_open


def flush() -> None:
    global _searched
    try:
        written = _being_written()
    except OSError:  # the code has left no descriptor to spare
        written = _searched
    if not _flush_known() or written - _searched:
        _search({descriptor for descriptor, _ in written})
        _flush_known()
    _searched = written

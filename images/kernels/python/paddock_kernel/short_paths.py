"""For the paths that every cell looks at. One from the root would cross the image's file system,
which under some storage drivers is a round trip to another process for each folder."""

import contextlib
import os

from .channel import set_aside

_proc: int | None = None


def attach() -> None:
    global _proc
    opened = os.open("/proc", os.O_PATH)
    _proc = set_aside(opened)
    os.close(opened)


def own_numbers(folder: str) -> list[int]:
    """The names in /proc/self/fd or /proc/self/task. Descriptors include the listing's own."""
    if _proc is not None:
        with contextlib.suppress(OSError):  # the code has closed ours, or left too few descriptors
            listing = os.open(f"self/{folder}", os.O_RDONLY, dir_fd=_proc)
            try:
                return list(map(int, os.listdir(listing)))
            finally:
                os.close(listing)
    return list(map(int, os.listdir(f"/proc/self/{folder}")))


def shortest(path: str) -> str:
    """Relative, if it lies below the working folder."""
    try:
        return path.removeprefix(os.getcwd() + "/")
    except OSError:
        return path

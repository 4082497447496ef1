"""Writes a folder to standard output as a tar. After a failure, the tar has no end mark."""

import functools
import os
import stat
import tarfile
from collections.abc import Callable

from .guest import Refusal, quoted
from .mounts import mount_points

UPLOAD_PREFIX = ".paddock-upload-"  # an upload in progress; see the guest's paths.h
CHUNK = 64 << 10


def pack(folder: str) -> None:
    # Once the tar has begun, a client can only be cut off, so look for an unreadable file first.
    _walk(folder, _check)
    with (
        open(1, "wb") as output,
        tarfile.open(fileobj=output, mode="w|", bufsize=CHUNK, stream=True) as archive,  # type: ignore[call-overload]
    ):
        _walk(folder, functools.partial(_add, archive))


def _walk(folder: str, visit: Callable[[str, str], bool]) -> None:
    """`visit` gets each path and its name in the tar, and says whether it is a folder."""
    mounts = mount_points()
    waiting = [""]
    while waiting:
        name = waiting.pop()
        path = os.path.join(folder, name)
        try:
            if name and (path in mounts or not visit(path, name)):
                continue
            inside = sorted(os.listdir(path), reverse=True)
        except FileNotFoundError:
            continue  # it was removed after its folder was listed
        except OSError as error:
            raise _refusal(error, path) from None
        waiting += [
            os.path.join(name, each) for each in inside if not each.startswith(UPLOAD_PREFIX)
        ]


def _open(path: str) -> int:
    # By now the name may be a link or a FIFO.
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


def _check(path: str, name: str) -> bool:
    mode = os.lstat(path).st_mode
    if stat.S_ISREG(mode):
        os.close(_open(path))
    return stat.S_ISDIR(mode)


def _add(archive: tarfile.TarFile, path: str, name: str) -> bool:
    """Whether it is a folder. A socket or a FIFO has no contents, and is left out."""
    mode = os.lstat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
        return False
    member = archive.gettarinfo(path, name)
    member.mtime = int(member.mtime)  # a fraction would cost each member a second header
    if member.isreg():
        with open(_open(path), "rb") as contents:
            archive.addfile(member, contents)
    else:
        archive.addfile(member)
    return member.isdir()


def _refusal(error: OSError, path: str) -> Refusal:
    if error.errno is None:  # tarfile's own, for a file with less in it than its header says
        return Refusal("conflict", f"{quoted(path)} shrank while it was read; try again")
    return Refusal.of(error, "read", path)

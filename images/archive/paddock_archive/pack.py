"""Writes a tar or a ZIP to standard output. After a failure, the archive has no end mark."""

import functools
import os
import shutil
import stat
import tarfile
import time
import zipfile
from collections.abc import Callable

from .guest import Refusal, quoted
from .mounts import mount_points

UPLOAD_PREFIX = ".paddock-upload-"  # an upload in progress; see the guest's paths.h
CHUNK = 64 << 10
ZIP_TIMES = 315619200, 4354732800  # a ZIP holds only dates from 1980 to 2107


def pack(folder: str) -> None:
    # Once the tar has begun, a client can only be cut off, so look for an unreadable file first.
    _walk(folder, _check)
    with (
        open(1, "wb") as output,
        tarfile.open(fileobj=output, mode="w|", bufsize=CHUNK, stream=True) as archive,  # type: ignore[call-overload]
    ):
        _walk(folder, functools.partial(_add, archive))


def pack_zip(paths: list[str]) -> None:
    """Files and folders, each named from the deepest folder that holds them all."""
    chosen = sorted({os.path.normpath(path) for path in paths})
    base = os.path.commonpath([os.path.dirname(path) for path in chosen])
    tops = {
        os.path.relpath(path, base): os.path.realpath(path)
        for path in chosen
        if not any(path.startswith(other + "/") for other in chosen)
    }
    for name, path in tops.items():
        if not os.path.exists(path):
            raise Refusal("not_found", f"cannot read {quoted(path)}: there is no such file")
        _walk(path, _check, name)
    with open(1, "wb") as output:
        archive = zipfile.ZipFile(output, "w")
        try:
            for name, path in tops.items():
                _walk(path, functools.partial(_add_to_zip, archive), name)
        except BaseException:
            archive.fp = None  # or it would write its end mark when it is collected
            raise
        archive.close()


def _walk(top: str, visit: Callable[[str, str], bool], top_name: str = "") -> None:
    """`visit` gets each path and its name in the archive, and says whether it is a folder. It gets
    `top` itself only if that has a name."""
    mounts = mount_points() - {top}
    waiting = [(top, top_name)]
    while waiting:
        path, name = waiting.pop()
        try:
            if name and (path in mounts or not visit(path, name)):
                continue
            inside = sorted(os.listdir(path), reverse=True)
        except FileNotFoundError:
            continue  # it was removed after its folder was listed
        except OSError as error:
            raise _refusal(error, path) from None
        waiting += [
            (os.path.join(path, each), os.path.join(name, each))
            for each in inside
            if not each.startswith(UPLOAD_PREFIX)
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


def _add_to_zip(archive: zipfile.ZipFile, path: str, name: str) -> bool:
    """As `_add`."""
    status = os.lstat(path)
    is_folder = stat.S_ISDIR(status.st_mode)
    member = zipfile.ZipInfo(
        os.fsencode(name).decode(errors="backslashreplace") + "/" * is_folder,
        time.localtime(min(max(status.st_mtime, ZIP_TIMES[0]), ZIP_TIMES[1]))[:6],
    )
    member.external_attr = status.st_mode << 16
    if stat.S_ISREG(status.st_mode):
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = status.st_size  # which decides on ZIP64
        with open(_open(path), "rb") as contents, archive.open(member, "w") as entry:
            shutil.copyfileobj(contents, entry, CHUNK)
    elif is_folder or stat.S_ISLNK(status.st_mode):
        archive.writestr(member, b"" if is_folder else os.fsencode(os.readlink(path)))
    return is_folder


def _refusal(error: OSError, path: str) -> Refusal:
    if error.errno is None:  # tarfile's own, for a file with less in it than its header says
        return Refusal("conflict", f"{quoted(path)} shrank while it was read; try again")
    return Refusal.of(error, "read", path)

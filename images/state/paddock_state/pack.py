"""Writes the workspace: a listing of some entries, then their files' contents, and so on.

Names decide where listings and pieces end, so one change moves no other boundary. Contents are kept
apart from listings, so a file's new time or mode does not store it again.
"""

import errno
import os
import stat
import time
import zlib
from collections.abc import Iterator

from paddock_archive.guest import Refusal
from paddock_archive.mounts import mount_points

from . import processes
from .notes import Span
from .pieces import LARGEST_PIECE, Writer, digest
from .workspace import EXTENT, VANISHED, WORKSPACE, Entry, Finder, by_name, closing, permitted

UPLOAD_PREFIX = ".paddock-upload-"  # an upload in progress; see the guest's paths.h
USUAL_LISTING, LONGEST_LISTING = 256, 4096
USUAL_RUN = 256 << 10  # smaller files share their pieces
SETTLED_NS = 2 * 10**9  # more than a tick of any file system's clock
GONE = (FileNotFoundError, NotADirectoryError)

File = tuple[str, os.stat_result]


def pack(writer: Writer, earlier: dict[bytes, Span]) -> dict[bytes, Span]:
    """Takes and gives the runs of pieces that need not be read again while their files stay."""
    packer = _Packer(writer, earlier)
    listing: list[tuple[Entry, os.stat_result]] = []
    for entry, status in _walk():
        listing.append((entry, status))
        if _dice(entry["path"]) % USUAL_LISTING == 1 or len(listing) == LONGEST_LISTING:
            packer.add(listing)
            listing = []
    if listing:
        packer.add(listing)
    writer.write_record([])
    return packer.runs


def _dice(path: str) -> int:
    return zlib.crc32(os.fsencode(path)) * 2654435761 >> 24  # a CRC's low bits follow the name


def _open(found: int) -> int:
    try:
        return os.open(by_name(found), os.O_RDONLY | os.O_NOATIME)
    except PermissionError:  # another's, as are the folders that the engine makes above a dataset
        return os.open(by_name(found), os.O_RDONLY)


def _walk() -> Iterator[tuple[Entry, os.stat_result]]:
    finder, mounts = Finder(), mount_points()
    first_names: dict[int, str] = {}
    waiting = [""]
    while waiting:
        path = waiting.pop()
        if f"{WORKSPACE}/{path}" in mounts:
            continue
        try:
            with closing(finder.find(path)) as found:
                status = os.fstat(found)
                entry, inside = _describe(path, found, status)
        except GONE:
            continue  # it was removed after its folder was listed
        except OSError as error:
            raise Refusal.of(error, "save", f"{WORKSPACE}/{path}") from None
        if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
            first = first_names.setdefault(status.st_ino, path)
            if first != path:
                entry["same_as"] = first
        if not stat.S_ISSOCK(status.st_mode):  # it means nothing without its process
            yield entry, status
        waiting += [
            os.path.join(path, name)
            for name in sorted(inside, reverse=True)
            if not name.startswith(UPLOAD_PREFIX)
        ]


def _describe(path: str, found: int, status: os.stat_result) -> tuple[Entry, list[str]]:
    """With the names in it, if it is a folder."""
    times = (status.st_atime_ns, status.st_mtime_ns)
    entry: Entry = {"path": path, "mode": status.st_mode, "times": times}
    if stat.S_ISLNK(status.st_mode):
        entry["target"] = os.readlink("", dir_fd=found)
    elif names := _attribute_names(found):
        with permitted(found, 0o400):
            entry["attributes"] = {name: os.getxattr(by_name(found), name).hex() for name in names}
    if not stat.S_ISDIR(status.st_mode):
        return entry, []
    with permitted(found, 0o400), closing(_open(found)) as folder:
        return entry, os.listdir(folder)


def _attribute_names(found: int) -> list[str]:
    try:
        names = os.listxattr(by_name(found))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []
    return sorted(name for name in names if not name.startswith("security."))  # the host's own


class _Packer:
    def __init__(self, writer: Writer, earlier: dict[bytes, Span]) -> None:
        self.runs: dict[bytes, Span] = {}
        self._writer, self._earlier = writer, earlier
        self._finder = Finder()
        self._settled_ns = time.time_ns() - SETTLED_NS
        self._mapped: set[int] | None = None
        self._in_memory = _is_in_memory()

    def add(self, listing: list[tuple[Entry, os.stat_result]]) -> None:
        self._writer.write_record([entry for entry, _ in listing])
        run: list[File] = []
        for entry, status in listing:
            if not stat.S_ISREG(status.st_mode) or "same_as" in entry:
                continue
            if status.st_size >= USUAL_RUN:
                self._add_run(run)
            run.append((entry["path"], status))
            if _dice(entry["path"]) % USUAL_RUN < status.st_size:
                self._add_run(run)
        self._add_run(run)

    def _add_run(self, run: list[File]) -> None:
        """Empties it."""
        if not run:
            return
        facts = [(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in run]
        fingerprint = digest(ascii(facts).encode())
        shows_changes = all(self._shows_changes(status) for _, status in run)
        start = self._writer.cut()
        if shows_changes and fingerprint in self._earlier:
            self._writer.repeat(self._earlier[fingerprint])
        elif not all([self._add_file(*file) for file in run]):  # noqa: C419
            shows_changes = False
        end = self._writer.cut()
        if shows_changes:
            self.runs[fingerprint] = (start, end)
        run.clear()

    def _shows_changes(self, status: os.stat_result) -> bool:
        """Whether its times would tell of a write. Any other file is read, and its pieces compared.

        A write through a mapping need not move them. But to map a file is to access it, which does
        show if it is the first access since the last change."""
        was_accessed = status.st_atime_ns > status.st_ctime_ns
        if status.st_ctime_ns >= self._settled_ns or (self._in_memory and was_accessed):
            return False
        if self._mapped is None:
            self._mapped = processes.shared_inodes()
        return status.st_ino not in self._mapped

    def _add_file(self, path: str, listed: os.stat_result) -> bool:
        """False if it is no longer the file that was listed."""
        try:
            with closing(self._finder.find(path)) as found:
                status = os.fstat(found)
                if not stat.S_ISREG(status.st_mode):
                    raise FileNotFoundError
                with permitted(found, 0o400):
                    file = _open(found)
        except GONE:
            self._writer.write(EXTENT.pack(VANISHED, 0))
            return False
        except OSError as error:
            raise Refusal.of(error, "save", f"{WORKSPACE}/{path}") from None
        with closing(file):
            for offset, data in _extents(file, status.st_size):
                self._writer.write(EXTENT.pack(offset, len(data)))
                self._writer.write(data)
            self._writer.write(EXTENT.pack(min(status.st_size, os.fstat(file).st_size), 0))
        return (status.st_ino, status.st_ctime_ns) == (listed.st_ino, listed.st_ctime_ns)


def _extents(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    """All but the holes, and what is appended meanwhile."""
    offset = end = 0
    while offset < size:
        if offset >= end:
            try:
                offset = os.lseek(file, offset, os.SEEK_DATA)
                end = min(os.lseek(file, offset, os.SEEK_HOLE), size)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return
        if not (data := os.pread(file, max(min(end - offset, LARGEST_PIECE), 0), offset)):
            return
        yield offset, data
        offset += len(data)


def _is_in_memory() -> bool:
    """A file system on a disk hears of the first write to each mapped page; tmpfs does not."""
    with open("/proc/self/mounts", "rb") as table:
        return any(line.split()[1:3] == [WORKSPACE.encode(), b"tmpfs"] for line in table)

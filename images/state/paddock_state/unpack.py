"""Fills a new sandbox's workspace with what pack.py wrote."""

import contextlib
import errno
import os
import stat

from paddock_archive import guest
from paddock_archive.guest import Refusal, quoted
from paddock_archive.mounts import mount_points

from .pieces import Reader, damaged
from .workspace import EXTENT, VANISHED, WORKSPACE, Entry, Finder, by_name, closing

# See the guest's main.c and common/wire/folders.h.
GUEST_FOLDERS = ("data", ".workspace", ".large_tool_results", ".conversation_history")
ROOM_CHECK_INTERVAL = 4 << 20
ENTRY_COST = 4096  # about what an entry takes besides its contents


def unpack(reader: Reader) -> list[str]:
    """Returns notices."""
    dataset_links = _clear_what_the_guest_made()
    unpacker = _Unpacker(reader)
    path = ""
    try:
        while listing := reader.read_record():
            for entry in listing:
                path = entry["path"]
                unpacker.add(entry)
        unpacker.finish()
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG):
            raise _too_large("its workspace", "limits.workspace") from None
        raise Refusal.of(error, "restore", f"{WORKSPACE}/{path}") from None
    notices = [
        f"{quoted(link)} was restored, and hides a dataset; rename or remove it to see that."
        for link, target in dataset_links.items()
        if os.path.lexists(link) and os.path.realpath(link) != target
    ]
    if unpacker.dropped_attributes:
        notices.append(
            "Extended attributes were not carried, since this host's workspace has none."
        )
    return notices


def _clear_what_the_guest_made() -> dict[str, str]:
    """The session may have removed or replaced any of it. Returns the links that there were."""
    links = {}
    for folder in {f"{WORKSPACE}/{name}" for name in GUEST_FOLDERS} - mount_points():
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_symlink():
                    links[entry.path] = os.readlink(entry)
                    os.unlink(entry)
            os.rmdir(folder)
    return links


def _too_large(place: str, limit: str) -> Refusal:
    return Refusal(
        "too_large", f"the session's files do not fit in {place}; raise the policy's {limit}"
    )


def _check(path: str) -> None:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise damaged(f"{quoted(path)} is not a path in the workspace")


class _Unpacker:
    def __init__(self, reader: Reader) -> None:
        self.dropped_attributes = False
        self._reader = reader
        self._finder = Finder()
        self._mounts = mount_points()
        self._folders: list[Entry] = []
        self._allowance = 0  # bytes that may be written before the guest is asked again

    def add(self, entry: Entry) -> None:
        path, mode = entry["path"], entry["mode"]
        if not path:
            self._folders.append(entry)
            return
        _check(path)
        is_folder = stat.S_ISDIR(mode)
        self._spend(ENTRY_COST)
        try:
            exists = self._make(entry)
        except OSError as error:
            if error.errno == errno.EEXIST and is_folder:
                exists = f"{WORKSPACE}/{path}" not in self._mounts
            elif error.errno in (errno.EEXIST, errno.EROFS, errno.EACCES):
                raise Refusal(
                    "conflict",
                    f"cannot restore {quoted(f'{WORKSPACE}/{path}')}: a dataset is now in its "
                    "way; mount that elsewhere",
                ) from None
            else:
                raise
        if exists and is_folder:
            self._folders.append(entry)
        elif exists and "same_as" not in entry:
            self._set_metadata(entry)

    def finish(self) -> None:
        """Folders come last, since filling one needs its rights and changes its time."""
        for entry in reversed(self._folders):
            with contextlib.suppress(PermissionError):  # the engine's own, above a dataset
                self._set_metadata(entry)

    def _make(self, entry: Entry) -> bool:
        """False if it vanished during the save."""
        if "same_as" in entry:
            return self._link(entry["same_as"], entry["path"])
        folder, name = self._finder.parent(entry["path"])
        match stat.S_IFMT(entry["mode"]):
            case stat.S_IFDIR:
                os.mkdir(name, 0o700, dir_fd=folder)
            case stat.S_IFLNK:
                os.symlink(entry["target"], name, dir_fd=folder)
            case stat.S_IFIFO:
                os.mkfifo(name, 0o600, dir_fd=folder)
            case _:
                return self._write(folder, name)
        return True

    def _link(self, first: str, path: str) -> bool:
        _check(first)
        source_folder, source = self._finder.parent(first)
        with closing(os.dup(source_folder)) as kept, contextlib.suppress(FileNotFoundError):
            folder, name = self._finder.parent(path)
            os.link(source, name, src_dir_fd=kept, dst_dir_fd=folder, follow_symlinks=False)
            return True
        return False

    def _write(self, folder: int, name: str) -> bool:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with closing(os.open(name, flags, 0o600, dir_fd=folder)) as file:
            while True:
                offset, length = EXTENT.unpack(self._reader.read(EXTENT.size))
                if not length:
                    break
                self._spend(length)
                for part in self._reader.parts(length):
                    while part:
                        written = os.pwrite(file, part, offset)
                        part, offset = part[written:], offset + written
            if offset == VANISHED:
                os.unlink(name, dir_fd=folder)
            else:
                os.ftruncate(file, offset)
        return bool(offset != VANISHED)

    def _set_metadata(self, entry: Entry) -> None:
        accessed, changed = entry["times"]
        if stat.S_ISLNK(entry["mode"]):
            folder, name = self._finder.parent(entry["path"])
            os.utime(name, ns=(accessed, changed), dir_fd=folder, follow_symlinks=False)
            return
        with closing(self._finder.find(entry["path"])) as found:
            # Backwards, since "system." may hold an access list that forbids setting "user.".
            for name, value in reversed(entry.get("attributes", {}).items()):
                try:
                    os.setxattr(by_name(found), name, bytes.fromhex(value))
                except OSError as error:
                    if error.errno != errno.ENOTSUP:
                        raise
                    self.dropped_attributes = True
            os.chmod(by_name(found), stat.S_IMODE(entry["mode"]))
            os.utime(by_name(found), ns=(accessed, changed))

    def _spend(self, size: int) -> None:
        if size > self._allowance:
            self._allowance = min(guest.room_for_files(), ROOM_CHECK_INTERVAL)
        if size > self._allowance and guest.WORKSPACE_IS_ON_DISK:
            raise _too_large(
                "its workspace, or on the host's disk", "limits.workspace, or make room there"
            )
        if size > self._allowance:
            raise _too_large("the sandbox's memory", "limits.memory")
        self._allowance -= size

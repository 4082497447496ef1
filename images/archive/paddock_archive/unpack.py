"""Unpacks a tar into a hidden stage, and moves that into place only once all of it is accepted."""

import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import PurePosixPath

from . import guest, reader
from .guest import Refusal, quoted
from .mounts import mount_points

MIB = 1 << 20
ROOM_CHECK_INTERVAL = 4 * MIB
ENTRY_COST = 4096  # about what an entry takes besides its contents
LATEST_TIME = 2**32 - 1


def unpack(folder: str, stage: str) -> None:
    # The stage mirrors the folder that holds it, so missing folders above `folder` move in too.
    anchor = os.path.dirname(stage)
    try:
        staging = Staging(folder, os.path.normpath(f"{stage}/{os.path.relpath(folder, anchor)}"))
        with reader.opened() as archive:
            for member in iter(archive.next, None):
                staging.add(archive, member)
        moves = list(_moves(stage, anchor))
        guest.room_for_files()  # a cancel ends the input too, and only the guest knows which it was
        for source, target in moves:
            _move(source, target)
    except OSError as error:
        raise Refusal.of(error, "unpack into", folder) from None
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _refused(code: str, name: str, why: str) -> Refusal:
    return Refusal(code, f"the archive's {quoted(name)} {why}")


def _kind_at(path: str) -> int | None:
    try:
        return stat.S_IFMT(os.lstat(path).st_mode)
    except FileNotFoundError:
        return None


class Staging:
    """`root` is what will be merged into `folder`."""

    def __init__(self, folder: str, root: str) -> None:
        self._folder, self._root = folder, root
        self._mounts = mount_points()
        self._allowance = 0  # bytes that may be written before the guest is asked again
        os.makedirs(root, exist_ok=True)

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        if not (member.isreg() or member.isdir() or member.issym() or member.islnk()):
            why = (
                "is a device, FIFO or label; leave it out: only files, folders and links are taken"
            )
            raise _refused("invalid_request", member.name, why)
        try:
            self._spend(member, ENTRY_COST)
            path = self._place(member.name, member.isdir())
            if member.isreg():
                self._write_file(archive, member, path)
            elif member.issym():
                _clear(path)
                os.symlink(member.linkname, path)
            elif member.islnk():
                self._link(member, path)
        except OSError as error:
            if error.errno is None:
                raise  # gzip's, about the input
            if error.errno in (errno.ENOSPC, errno.EFBIG):
                raise self._no_space(member) from None
            raise Refusal.of(error, "unpack", member.name) from None
        except ValueError:
            why = "has a NUL in a name; rename it"
            raise _refused("invalid_request", member.name, why) from None

    def _place(self, name: str, is_folder: bool) -> str:
        """The member's path in the stage, with the folders that lead to it made."""
        parts = PurePosixPath(name).parts
        if name.startswith("/") or ".." in parts:
            how = "is an absolute path" if name.startswith("/") else 'has ".." in it'
            why = f"{how}; name members from the folder, as `tar -C FOLDER .` does"
            raise _refused("invalid_request", name, why)
        if not parts and not is_folder:
            raise _refused("invalid_request", name, "is a file with no name; leave it out")
        for depth in range(1, len(parts) + 1):
            step = "/".join(parts[:depth])
            needs_folder = is_folder or depth < len(parts)
            staged = os.path.join(self._root, step)
            if needs_folder and _kind_at(staged) == stat.S_IFDIR:
                continue  # it was checked when it was made
            if os.path.join(self._folder, step) in self._mounts:
                why = "would land on a dataset, which is read-only; leave it out"
                raise _refused("forbidden", name, why)
            for root in (self._root, self._folder):
                _check_kind(name, step, _kind_at(os.path.join(root, step)), needs_folder)
            if needs_folder:
                os.mkdir(staged)
        return os.path.join(self._root, *parts)

    def _write_file(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
        if member.size > shutil.disk_usage(self._root).free:
            raise self._no_space(member)
        contents = archive.extractfile(member)
        assert contents
        _clear(path)
        with open(path, "xb") as file:
            for chunk in iter(lambda: contents.read(reader.CHUNK), b""):
                self._spend(member, len(chunk))
                file.write(chunk)
        os.chmod(path, member.mode & 0o777 | 0o600)
        modified = min(member.mtime, LATEST_TIME) if member.mtime > 0 else 0
        os.utime(path, (modified, modified))

    def _link(self, member: tarfile.TarInfo, path: str) -> None:
        original = os.path.normpath(os.path.join(self._root, member.linkname))
        parent = os.path.dirname(original)
        is_inside = original.startswith(f"{self._root}/") and os.path.realpath(parent) == parent
        if not is_inside or _kind_at(original) not in (stat.S_IFREG, stat.S_IFLNK):
            why = (
                f"is a hard link to {quoted(member.linkname)}, which is no earlier file of the "
                "archive; make it with `tar --hard-dereference`"
            )
            raise _refused("invalid_request", member.name, why)
        if original != path:  # GNU tar stores a file that is named twice as a link to itself
            _clear(path)
            os.link(original, path, follow_symlinks=False)

    def _spend(self, member: tarfile.TarInfo, size: int) -> None:
        if size > self._allowance:
            self._allowance = min(guest.room_for_files(), ROOM_CHECK_INTERVAL)
        if size > self._allowance and guest.WORKSPACE_IS_ON_DISK:
            raise self._no_space(member)
        if size > self._allowance:
            why = (
                "does not fit: files count as memory, and too little of that is free; delete "
                "variables or files, or use a policy with a larger limits.memory"
            )
            raise _refused("too_large", member.name, why)
        self._allowance -= size

    def _no_space(self, member: tarfile.TarInfo) -> Refusal:
        disk = os.statvfs(self._root)
        holds = f"{disk.f_blocks * disk.f_frsize / MIB:.0f} MiB"
        if guest.WORKSPACE_IS_ON_DISK:
            limit = int(os.environ["PADDOCK_DISK_LIMIT"])
            holds = f"{limit / MIB:.0f} MiB while the host's disk has room"
        elif disk.f_files and not disk.f_ffree:
            holds = f"{disk.f_files} files and folders"
        why = (
            f"does not fit: the workspace holds {holds}, and keeps the files that an archive "
            "replaces until all of it has come; delete files, or use a policy with a larger "
            "limits.workspace"
        )
        return _refused("too_large", member.name, why)


def _check_kind(name: str, step: str, found: int | None, needs_folder: bool) -> None:
    if found is None or needs_folder == (found == stat.S_IFDIR):
        return
    if found == stat.S_IFLNK:
        why = f"goes through the link {quoted(step)}; name the real folder, or remove the link"
        raise _refused("invalid_request", name, why)
    need, has = ("a folder", "a file") if needs_folder else ("a file", "a folder")
    why = f"needs {quoted(step)} to be {need}, but it is {has}; remove or rename one of them"
    raise _refused("conflict", name, why)


def _clear(path: str) -> None:
    """Of two members with one name, the later counts."""
    if os.path.lexists(path):
        os.unlink(path)


def _moves(stage: str, anchor: str) -> Iterator[tuple[str, str]]:
    """The renames that merge the stage into its anchor. Refuses if one of them would fail."""
    waiting = [(stage, anchor)]
    while waiting:
        staged, real = waiting.pop()
        for name in os.listdir(staged):
            source, target = os.path.join(staged, name), os.path.join(real, name)
            is_folder, found = _kind_at(source) == stat.S_IFDIR, _kind_at(target)
            _check_kind(os.path.relpath(target, anchor), name, found, is_folder)
            if is_folder and found:
                waiting.append((source, target))
            elif os.access(real, os.W_OK | os.X_OK):
                yield source, target
            else:
                why = "its folder is not writable; change that folder's mode, or leave it out"
                raise Refusal("forbidden", f"cannot write {quoted(target)}: {why}")


def _move(source: str, target: str) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        raise Refusal(
            "conflict",
            f"cannot write {quoted(target)}: {error.strerror}. The folder changed as the archive "
            "moved in, so only part of it may be there; send it again",
        ) from None

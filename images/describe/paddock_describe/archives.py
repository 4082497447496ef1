"""The members of a zip or tar archive. Each is unpacked in turn, described, and removed."""

import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from .table import Contents, Unreadable, count, reason

MAX_MEMBER = 256 << 20
NEED_A_PATH = {"sqlite", "duckdb", "stata", "spss", "sas", "json", "jsonl", "html", "xml"}
UNPACKED = "/tmp/unpacked"


def members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Less folders, and what macOS adds."""
    found = [
        each for each in archive.infolist() if not each.is_dir() and not _is_litter(each.filename)
    ]
    if any(each.flag_bits & 1 for each in found):
        raise Unreadable("it has a password; unpack it with unzip -P, or save a copy without one")
    return found


def _is_litter(name: str) -> bool:
    return os.path.basename(name).startswith(("._", ".DS_Store"))


def _walk(path: str, kind: str) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    if kind == "zip":
        with zipfile.ZipFile(path) as zipped:
            for entry in members(zipped):
                yield entry.filename, entry.file_size, lambda entry=entry: zipped.open(entry)  # type: ignore[misc]
    else:
        with tarfile.open(path) as tarred:
            for each in tarred:
                if each.isfile() and not _is_litter(each.name):
                    yield each.name, each.size, lambda each=each: tarred.extractfile(each)  # type: ignore[misc]


def read(path: str, kind: str, read_file: Callable[[str], Contents]) -> Contents:
    contents = Contents(kind, [])
    listing = []
    for name, size, open_member in _walk(path, kind):
        try:
            with open_member() as member:
                inner, copy = _read_member(member, name, size, read_file)
        except Exception as error:  # parsers fail in many ways on damaged files
            listing.append(f"{name!r} ({count(size, 'byte')}): {reason(error)}")
            continue
        listing.append(f"{name!r} ({count(size, 'byte')}): {inner.format}")
        source = _source(path, kind, name, inner.format in NEED_A_PATH)
        contents.notes += [f"{name}: {note}".replace(repr(copy), source) for note in inner.notes]
        for table in inner.tables:
            own = table.name.removeprefix(os.path.basename(copy))
            table.name = name + (own if own != table.name else f": {own}")
            table.read_with = table.read_with.replace(repr(copy), source)
            table.notes = [note.replace(repr(copy), source) for note in table.notes]
            contents.tables.append(table)
    contents.notes.insert(0, f"It holds {count(len(listing), 'file')}: {'; '.join(listing)}.")
    return contents


def _read_member(
    member: IO[bytes], name: str, size: int, read_file: Callable[[str], Contents]
) -> tuple[Contents, str]:
    with tempfile.TemporaryDirectory() as folder:
        if size > min(MAX_MEMBER, shutil.disk_usage(folder).free):
            raise Unreadable("it is too large to read in place; unpack it, and describe that file")
        copy = os.path.join(folder, os.path.basename(name))
        with open(copy, "wb") as file:
            shutil.copyfileobj(member, file)
        return read_file(copy), copy


def _source(path: str, kind: str, name: str, needs_path: bool) -> str:
    """An expression for a member: an open file or, for a reader that needs it, an unpacked one."""
    if kind == "zip":
        archive = f"__import__('zipfile').ZipFile({path!r})"
        return (
            f"{archive}.extract({name!r}, {UNPACKED!r})"
            if needs_path
            else f"{archive}.open({name!r})"
        )
    archive = f"__import__('tarfile').open({path!r})"
    if not needs_path:
        return f"{archive}.extractfile({name!r})"
    place = os.path.join(UNPACKED, name.lstrip("/"))
    return f"({archive}.extract({name!r}, {UNPACKED!r}, filter='data') or {place!r})"

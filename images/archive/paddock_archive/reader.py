"""Reads a tar from standard input, plain or gzipped, and makes sure that it is whole.

By itself, tarfile takes a cut or damaged header for the end of the archive.
"""

import gzip
import io
import os
import resource
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from .guest import Refusal

CHUNK = 64 << 10
MOST_MEMORY = 64 << 20
GZIP_MAGIC = b"\x1f\x8b"
OTHER_FORMATS = {
    b"PK\x03\x04": "a zip file",
    b"PK\x05\x06": "a zip file",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ\0": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"7z\xbc\xaf": "a 7z file",
}
FIX = "send a tar, plain or gzipped, as `tar -czf - -C FOLDER .` makes"


class _Input(io.RawIOBase):
    """Standard input, whose first bytes can be looked at however slowly they come."""

    def __init__(self) -> None:
        self.start = b""
        while len(self.start) < tarfile.BLOCKSIZE:
            more = os.read(0, tarfile.BLOCKSIZE - len(self.start))
            if not more:
                break
            self.start += more
        self._unread = io.BytesIO(self.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        return self._unread.readinto(buffer) or os.readv(0, [buffer])


class _StrictMember(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except (tarfile.HeaderError, ValueError) as error:
            if archive.offset == 0:
                raise _NotATar from None
            raise tarfile.ReadError(error) from None


class _NotATar(Exception):
    pass


def _is_gzip(start: bytes) -> bool:
    return start.startswith(GZIP_MAGIC)


def _what_it_is(start: bytes) -> str:
    for magic, name in OTHER_FORMATS.items():
        if start.startswith(magic):
            return f"{name}, which is not unpacked here"
    if _is_gzip(start):
        return "gzipped, but what it holds is not a tar"
    return "not a tar" if start else "empty"


@contextmanager
def _memory_capped() -> Iterator[None]:
    """tarfile reads a header whole, whatever size it claims, and that must not starve a kernel."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


@contextmanager
def opened() -> Iterator[tarfile.TarFile]:
    """The block must read every member. Leaving it reads the input to its end."""
    raw = _Input()
    buffered = io.BufferedReader(raw, CHUNK)
    source = gzip.GzipFile(fileobj=buffered) if _is_gzip(raw.start) else buffered
    try:
        with (
            _memory_capped(),
            tarfile.open(  # type: ignore[call-overload]
                fileobj=source, mode="r|", bufsize=CHUNK, tarinfo=_StrictMember, stream=True
            ) as archive,
        ):
            yield archive
            _read_padding(archive)
    except _NotATar:
        raise Refusal("invalid_request", f"the upload is {_what_it_is(raw.start)}; {FIX}") from None
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, RecursionError) as error:
        raise Refusal(
            "invalid_request", f"the archive is cut short or damaged ({error}); send it again"
        ) from None
    except MemoryError:
        raise Refusal("too_large", f"a header of the archive is too large; {FIX}") from None


def _read_padding(archive: tarfile.TarFile) -> None:
    for rest in iter(lambda: archive.fileobj.read(CHUNK), b""):
        if rest.strip(b"\0"):
            raise Refusal(
                "invalid_request", "data follows the archive's end; send one archive at a time"
            )

"""The stream: a run of bytes, cut into pieces wherever that lets later saves share them."""

import hashlib
import json
import struct
from collections.abc import Iterator
from typing import Any

from paddock_archive.guest import Refusal

from .notes import Span

MAGIC, VERSION = b"PDKS", 1
LARGEST_PIECE, MOST_PIECES = 1 << 20, 1_000_000
FRAME = struct.Struct("<cI")
NUMBER = struct.Struct("<I")


def digest(data: bytes | bytearray | memoryview) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def damaged(why: str) -> Refusal:
    return Refusal("invalid_request", f"the saved session is damaged: {why}")


class Writer:
    """A piece that the base has too goes as a reference. `base` is None if none ever could."""

    def __init__(self, base: list[bytes] | None) -> None:
        self.digests: list[bytes] = []
        self._base = base
        self._indexes = {each: index for index, each in enumerate(base or [])}
        self._output = open(1, "wb")  # noqa: SIM115
        self._piece = bytearray(MAGIC + NUMBER.pack(VERSION))

    def write(self, data: bytes | bytearray) -> None:
        rest = memoryview(data)
        while rest:
            room = LARGEST_PIECE - len(self._piece)
            self._piece += rest[:room]
            rest = rest[room:]
            if len(self._piece) == LARGEST_PIECE:
                self.cut()

    def write_chunk(self, data: bytes) -> None:
        self.write(NUMBER.pack(len(data)))
        self.write(data)

    def write_record(self, record: object) -> None:
        self.write_chunk(json.dumps(record, separators=(",", ":")).encode())

    def cut(self) -> int:
        """Ends the piece, if one has begun. Returns the index of the next."""
        if self._piece:
            name = b"" if self._base is None else digest(self._piece)
            if name in self._indexes:
                self._send(b"R", self._indexes[name], name)
            else:
                self._send(b"N", len(self._piece), name)
                self._output.write(self._piece)
            self._piece = bytearray()
        return len(self.digests)

    def repeat(self, span: Span) -> None:
        """Adds those of the base's pieces."""
        assert self._base
        self.cut()
        for index in range(*span):
            self._send(b"R", index, self._base[index])

    def close(self) -> None:
        self.cut()
        self._output.close()

    def _send(self, kind: bytes, number: int, name: bytes) -> None:
        if len(self.digests) == MOST_PIECES:
            raise Refusal("too_large", "the session is too large to save; delete some files")
        self.digests.append(name)
        self._output.write(FRAME.pack(kind, number))


class Reader:
    """`digests` has one for each piece that has been begun."""

    def __init__(self, wants_digests: bool) -> None:
        self.digests: list[bytes] = []
        self._wants_digests = wants_digests
        self._input = open(0, "rb")  # noqa: SIM115
        self._buffer = memoryview(bytearray(LARGEST_PIECE))
        self._rest = memoryview(b"")
        if self.read(len(MAGIC)) != MAGIC:
            raise damaged("it does not begin as one")
        if (version := self._read_number()) > VERSION:
            raise Refusal(
                "unsupported",
                f"the session was saved in format {version}, and this sandbox's image reads up to "
                f"{VERSION}; rebuild it with `agentctl image build`",
            )

    def parts(self, size: int) -> Iterator[memoryview]:
        """Each lasts until the next is asked for."""
        while size:
            if not self._rest:
                self._begin_piece()
            part, self._rest = self._rest[:size], self._rest[size:]
            size -= len(part)
            yield part

    def read(self, size: int) -> bytes:
        return b"".join(map(bytes, self.parts(size)))

    def parts_of_chunks(self) -> Iterator[memoryview]:
        """Up to an empty chunk."""
        while size := self._read_number():
            yield from self.parts(size)

    def read_record(self) -> Any:
        try:
            return json.loads(self.read(self._read_number()))
        except ValueError:
            raise damaged("a record cannot be read") from None

    def close(self) -> None:
        if self._rest or self._input.read(1):
            raise damaged("more follows its end")

    def _read_number(self) -> int:
        return int(NUMBER.unpack(self.read(NUMBER.size))[0])

    def _take(self, size: int) -> memoryview:
        if self._input.readinto(self._buffer[:size]) < size:
            raise damaged("it ends too soon")
        return self._buffer[:size]

    def _begin_piece(self) -> None:
        kind, size = FRAME.unpack(self._take(FRAME.size))
        if kind != b"N" or not 0 < size <= LARGEST_PIECE:
            raise damaged(f"piece {len(self.digests)} is not framed as a new one")
        piece = self._take(size)
        self.digests.append(digest(piece) if self._wants_digests else b"")
        self._rest = piece

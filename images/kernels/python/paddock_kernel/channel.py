"""The kernel's end of its socket to the guest.

A message is one kind byte, a 4-byte little-endian length, and that much UTF-8 JSON.
"""

import fcntl
import json
import math
import os
import select
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

HEADER = struct.Struct("<cI")
GUEST_DESCRIPTOR = 3


class Kind(bytes, Enum):
    READY = b"R"
    CELL = b"C"
    STARTED = b"S"
    RESULT = b"D"
    ACKNOWLEDGED = b"A"
    FINISHED = b"F"
    SAVE = b"V"
    LOAD = b"L"
    KEEP_STANDBY = b"K"
    STANDBY = b"B"


def set_aside(descriptor: int) -> int:
    """A copy that no child inherits, far from the low numbers that scripts close and reuse."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 200)


def encode(body: object) -> bytes:
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode("utf-8", "replace")


def plain(value: Any, depth: int = 0) -> Any:
    """The nearest value that strict JSON can hold."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if depth > 100:
        raise ValueError("the value is nested too deeply for JSON")
    if isinstance(value, dict):
        return {str(key).replace("\0", ""): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, depth + 1) for item in value]
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return plain(value.tolist(), depth + 1)
    return str(value)


class Channel:
    """When the guest has gone, any call ends the process."""

    def __init__(self) -> None:
        self.descriptor = set_aside(GUEST_DESCRIPTOR)
        self.forked = False
        self._sharer: int | None = None  # the thread whose fork is to keep it
        os.close(GUEST_DESCRIPTOR)
        os.set_blocking(self.descriptor, True)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def send(self, kind: Kind, body: bytes) -> None:
        rest = memoryview(HEADER.pack(kind.value, len(body)) + body)
        try:
            while rest:
                rest = rest[os.write(self.descriptor, rest) :]
        except OSError:
            os._exit(1)

    def receive(self, expected: Kind) -> Any:
        kind, body = self.receive_any()
        if kind != expected:
            os._exit(1)
        return body

    def receive_any(self) -> tuple[bytes, Any]:
        kind, length = HEADER.unpack(self._read(HEADER.size))
        return kind, json.loads(self._read(length)) if length else None

    def has_message(self) -> bool:
        return bool(select.select([self.descriptor], [], [], 0)[0])

    def discard_unread(self) -> None:
        while self.has_message():
            if not os.read(self.descriptor, 1 << 16):
                os._exit(0)

    @contextmanager
    def kept_in_forks(self) -> Iterator[None]:
        self._sharer = threading.get_ident()
        try:
            yield
        finally:
            self._sharer = None

    def _read(self, length: int) -> bytearray:
        data = bytearray()
        while len(data) < length:
            if not (chunk := os.read(self.descriptor, length - len(data))):
                os._exit(0)
            data += chunk
        return data

    def _leave_to_parent(self) -> None:
        if not self.forked and self._sharer != threading.get_ident():
            self.forked = True
            os.close(self.descriptor)

"""Meeting a context's kernel, or a fork of it, on a socket of ours.

A message is framed as on a kernel's control socket. paddock_kernel/saving.py and loading.py are the
other end.
"""

import contextlib
import errno
import json
import select
import socket
import struct
import time
from typing import Any, TypedDict

from paddock_archive import guest

HEADER = struct.Struct("<cI")
CREDENTIALS = struct.Struct("3i")
SLICE_S = 0.25


class Context(TypedDict):
    """As the guest describes it."""

    id: str
    language: str
    folder: str
    execution_count: int
    title: str
    is_carried: bool  # its language can save variables
    has_shell: bool
    has_state: bool
    has_lost_state: bool  # and no reply has said so yet
    generation: int
    address: str
    pid: int  # 0 while it has no kernel


class Stalled(Exception):
    """The other end did nothing for too long."""


class Patience:
    """How much longer kernels may keep us waiting. A pause of the sandbox costs one slice."""

    def __init__(self, timeout_ms: int) -> None:
        self.left_s = timeout_ms / 1000
        self.stall_s = self.left_s / 4  # for one variable to make no progress

    def wait(self, peer: socket.socket, events: int, longest_s: float) -> None:
        poller = select.poll()
        poller.register(peer, events)
        while (step_s := min(SLICE_S, longest_s, self.left_s)) > 0:
            start = time.monotonic()
            is_ready = poller.poll(step_s * 1000)
            spent_s = min(time.monotonic() - start, step_s)
            self.left_s -= spent_s
            longest_s -= spent_s
            if is_ready:
                return
        raise Stalled


class Peer:
    """Raises Stalled, or ConnectionError once the other end has gone."""

    def __init__(self, connection: socket.socket, patience: Patience) -> None:
        self.connection, self._patience = connection, patience
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
        self.pid: int = CREDENTIALS.unpack(credentials)[0]
        connection.setblocking(False)

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.connection.send(rest) :]
            except BlockingIOError:
                self._patience.wait(self.connection, select.POLLOUT, self._patience.left_s)

    def write_line(self, value: object) -> None:
        self.write(json.dumps(value).encode() + b"\n")

    def receive(self, longest_s: float) -> tuple[bytes, bytes]:
        kind, size = HEADER.unpack(self._read(HEADER.size, longest_s))
        return kind, self._read(size, longest_s)

    def _read(self, size: int, longest_s: float) -> bytes:
        parts = []
        while size:
            try:
                if not (part := self.connection.recv(min(size, 1 << 20))):
                    raise ConnectionResetError
                parts.append(part)
                size -= len(part)
            except BlockingIOError:
                self._patience.wait(self.connection, select.POLLIN, longest_s)
        return b"".join(parts)


def listen(context: Context) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    for _ in range(100):  # a cancelled save may not have exited yet
        try:
            listener.bind("\0" + context["address"])
            listener.listen()
            return listener
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            time.sleep(0.02)
    raise guest.Refusal("conflict", "an earlier save has not ended; try again")


def accept(listener: socket.socket, patience: Patience, longest_s: float) -> Peer | None:
    with contextlib.suppress(Stalled):
        patience.wait(listener, select.POLLIN, longest_s)
        return Peer(listener.accept()[0], patience)
    return None


def describe_all() -> list[Context]:
    contexts: list[Context] = guest.ask("contexts")
    return contexts


def tell(kind: str, context: Context, **fields: object) -> Any:
    """The guest does it, and describes the context anew. None if that has been removed."""
    return guest.ask(kind, context=context["id"], **fields)

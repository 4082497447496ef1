"""What this program tells and asks the guest, over descriptor 3: one JSON object to a packet."""

import errno
import json
import os

DESCRIPTOR = 3

# As the guest's own file requests have them.
CODES = {
    errno.ENOENT: "not_found",
    errno.EEXIST: "conflict",
    errno.ENOTEMPTY: "conflict",
    errno.EACCES: "forbidden",
    errno.EPERM: "forbidden",
    errno.EROFS: "forbidden",
    errno.ENOSPC: "too_large",
    errno.EAGAIN: "limit_reached",
    errno.EMFILE: "limit_reached",
    errno.ENOMEM: "limit_reached",
}


class Refusal(Exception):
    """`code` is one of the API's error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def of(cls, error: OSError, action: str, name: str) -> "Refusal":
        code = CODES.get(error.errno or 0, "invalid_request")
        return cls(code, f"cannot {action} {quoted(name)}: {error.strerror}")


class Cancelled(Exception):
    """The guest has dropped the request."""


def quoted(name: str) -> str:
    """A name for a message: valid UTF-8, and short enough to leave room for the cause."""
    text = os.fsencode(name)[:400].decode(errors="backslashreplace").replace("\0", "\\0")
    return f'"{text}"' if len(os.fsencode(name)) <= 400 else f'"{text}..."'


def _send(message: dict[str, str]) -> None:
    try:
        os.write(DESCRIPTOR, json.dumps(message).encode())
    except ConnectionError:
        raise Cancelled from None


def memory_room() -> int:
    """How many more bytes of files fit in the sandbox's memory. Raises Cancelled."""
    _send({"kind": "room"})
    try:
        answer = os.read(DESCRIPTOR, 32)
    except ConnectionError:
        answer = b""
    if not answer:
        raise Cancelled
    return int(answer)


def report_done() -> None:
    _send({"kind": "done"})


def report_refusal(refusal: Refusal) -> None:
    _send({"kind": "refused", "code": refusal.code, "message": str(refusal)})

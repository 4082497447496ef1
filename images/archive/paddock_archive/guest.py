"""What this program tells and asks the guest, over descriptor 3: one JSON value to a line."""

import errno
import json
import os
from typing import Any

DESCRIPTOR = 3
WORKSPACE_IS_ON_DISK = "PADDOCK_DISK_LIMIT" in os.environ

# As the guest's own file requests have them.
CODES = {
    errno.ENOENT: "not_found",
    errno.EEXIST: "conflict",
    errno.ENOTEMPTY: "conflict",
    errno.EACCES: "forbidden",
    errno.EPERM: "forbidden",
    errno.EROFS: "forbidden",
    errno.ENOSPC: "too_large",
    errno.EFBIG: "too_large",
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


def _send(message: dict[str, Any]) -> None:
    try:
        with open(DESCRIPTOR, "wb", closefd=False) as control:
            control.write(json.dumps(message).encode() + b"\n")
    except ConnectionError:
        raise Cancelled from None


def ask(kind: str, **fields: object) -> Any:
    """Raises Cancelled."""
    _send({"kind": kind, **fields})
    try:
        with open(DESCRIPTOR, "rb", closefd=False) as control:
            answer = control.readline()
    except ConnectionError:
        answer = b""
    if not answer.endswith(b"\n"):
        raise Cancelled
    return json.loads(answer)


def room_for_files() -> int:
    """How many more bytes of files fit in the sandbox. Raises Cancelled."""
    return int(ask("room"))


def report_done(reply: dict[str, Any] | None = None) -> None:
    _send({"kind": "done", "reply": reply})


def report_refusal(refusal: Refusal) -> None:
    _send({"kind": "refused", "code": refusal.code, "message": str(refusal)})

"""Which of the sandbox's limits an exception stands for. The daemon adds the policy's figure."""

import contextlib
import errno
import os

from .cell import ErrorKind

READ_ONLY = (
    "Only /home/user, /workspace, /mnt/data and /tmp can be written, and datasets are read-only."
)


def kind_of(error: BaseException, message: str) -> ErrorKind:
    # By name too, since DuckDB's and other libraries' own types are not MemoryErrors.
    name = type(error).__name__
    if isinstance(error, MemoryError) or name.endswith(("MemoryError", "OutOfMemoryException")):
        return "out_of_memory"
    # A library that wraps such an error, or meets it in C++, passes on only its words.
    number = error.errno if isinstance(error, OSError) else None
    if number == errno.ENOSPC or os.strerror(errno.ENOSPC) in message:
        return "disk_full"
    if (
        number == errno.EAGAIN
        or message.startswith(f"[Errno {errno.EAGAIN}] {os.strerror(errno.EAGAIN)}")
        or "can't start new thread" in message  # a plain RuntimeError
    ):
        return "too_many_processes"
    return "other"


def memory() -> int | None:
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as file:
            return int(file.read())
    return None

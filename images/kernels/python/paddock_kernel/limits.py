"""Which of the sandbox's limits an exception stands for. The daemon adds the policy's figure."""

import contextlib
import errno
import os
import resource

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
    return _cgroup_limit("memory.max", "memory/memory.limit_in_bytes")


def processes() -> int | None:
    """A pod has no cgroup limit of its own, so there the guest limits its user."""
    of_user = max(resource.getrlimit(resource.RLIMIT_NPROC)[1], 0)  # none is negative
    return min(filter(None, [_cgroup_limit("pids.max", "pids/pids.max"), of_user]), default=None)


def _cgroup_limit(*names: str) -> int | None:
    for name in names:
        with contextlib.suppress(OSError, ValueError), open(f"/sys/fs/cgroup/{name}") as file:
            return int(file.read())
    return None

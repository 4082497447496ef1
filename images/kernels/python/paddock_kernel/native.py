"""What forks.py needs of the C library and of Linux, and Python does not offer."""

import ctypes
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_long, c_void_p
from typing import Any

from . import short_paths

_libc = ctypes.PyDLL(None, use_errno=True)  # it keeps the interpreter's lock during a call

_SYS_CLONE = 56 if os.uname().machine == "x86_64" else None
_CLONE_PARENT, _CLONE_CHILD_CLEARTID, _CLONE_CHILD_SETTID = 0x8000, 0x200000, 0x1000000
_PR_GET_TID_ADDRESS = 40
_OMP_PAUSE_SOFT = 1
_LONGEST_WAIT_S = 0.5
_CACHED_STACKS = 5  # those of threads that had ended before

_limits: list[Any] = []  # that a fork has yet to lift


def clone_beside() -> int | None:
    """Forks a sibling in one step, in a third of the time that two forks take. Raises OSError.

    It runs no library's fork handlers, which is safe only with no other thread. Then it is None."""
    tid = c_void_p()  # where the C library keeps the thread's id
    if (
        _SYS_CLONE is None
        or len(thread_ids()) > 1
        or _libc.prctl(_PR_GET_TID_ADDRESS, byref(tid), 0, 0, 0) != 0
        or not tid.value
        or c_int.from_address(tid.value).value != os.getpid()
    ):
        return None
    flags = _CLONE_PARENT | _CLONE_CHILD_CLEARTID | _CLONE_CHILD_SETTID | signal.SIGCHLD
    pid: int = _libc.syscall(c_long(_SYS_CLONE), c_long(flags), None, None, tid, None)
    if pid < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pid


def thread_ids() -> set[int]:
    return set(short_paths.own_numbers("task"))


@contextmanager
def pools_at_rest() -> Iterator[None]:
    """Around a fork, which the thread pools of libraries must be readied for. Raises OSError."""
    libraries = _pooled_libraries(len(sys.modules))
    for library in libraries.select(prefix="libgomp").lib_controllers:
        with suppress(AttributeError):  # in a fork, it would wait for threads that are not there
            library.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)
    blas = libraries.select(user_api="blas")
    if threading.active_count() == 1 or all(each["num_threads"] == 1 for each in blas.info()):
        yield
        return
    # OpenBLAS stops its threads at a fork, and hangs if another thread is using them.
    parent, limit = os.getpid(), blas.limit(limits=1)
    try:
        _wait_for_threads_of_libraries()
        yield
    finally:
        if os.getpid() == parent:
            limit.restore_original_limits()
        else:
            _limits.append(limit)


@functools.lru_cache(1)
def _pooled_libraries(imports_so_far: int) -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()


def _wait_for_threads_of_libraries() -> None:
    deadline, quiet_looks = time.monotonic() + _LONGEST_WAIT_S, 0
    while quiet_looks < 2:
        if time.monotonic() > deadline:
            raise BlockingIOError("a library's threads are busy")
        theirs = thread_ids() - {thread.native_id for thread in threading.enumerate()}
        quiet_looks = 0 if any(map(_is_running, theirs - {os.getpid()})) else quiet_looks + 1
        time.sleep(0.001)


def _is_running(thread: int) -> bool:
    with suppress(OSError), open(f"/proc/self/task/{thread}/stat", "rb") as file:
        return file.read().rpartition(b") ")[2].startswith(b"R")
    return False


def revive_pools(threads: int) -> None:
    """In a fork that is to carry on, of a process that had so many threads.

    A library joins its threads when it closes, as DuckDB does. The C library gives the records of
    those that are gone to the next new ones, so these take them, and end at once."""
    for _ in range(threads + _CACHED_STACKS if threads > 1 else 0):
        _libc.pthread_create(byref(c_void_p()), None, _libc.getpid, None)
    while _limits:
        _limits.pop().restore_original_limits()

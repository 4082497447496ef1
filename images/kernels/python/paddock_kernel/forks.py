"""Forks that the kernel makes for its own ends, and that the user's code must not notice."""

import contextlib
import fcntl
import gc
import os
import select
import signal
import socket
import stat
import time
import warnings
from collections.abc import Callable

from . import held_files, native
from .children import any_unreaped

ALL_SIGNALS = list(map(int, signal.valid_signals()))
MEMORY_DEVICES = 1  # the major number of /dev/null, /dev/urandom and the like
REOPENED_FLAGS = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK | os.O_PATH


def _fork() -> int:
    with warnings.catch_warnings(action="ignore"), native.pools_at_rest():  # of other threads
        return os.fork()


def detach(name: str, shared: set[int]) -> int:
    """Like os.fork(), but the copy is the keeper's child, so no wait() of the user's finds it.

    It has every signal blocked, and shares no descriptor but `shared`. Raises OSError."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
    collects = gc.isenabled()
    gc.disable()  # in the copy, a finalizer could flush a buffer or delete a file
    pid = -1
    try:
        pid = _detach(name, shared)
    finally:
        if pid:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if pid and collects:
            gc.enable()
    return pid


def _detach(name: str, shared: set[int]) -> int:
    reading, writing = os.pipe()
    with open(reading, "rb", 0) as report, open(writing, "wb", 0) as reporter:
        sibling = native.clone_beside()
        go_between = _fork() if sibling is None else None
        if not sibling and not go_between:
            try:
                if go_between == 0 and os.fork():
                    os._exit(0)
                os.setsid()
                _set_apart(name, shared | {reading, writing})
                reporter.write(b"%d" % os.getpid())
            except BaseException:
                os._exit(1)
            return 0
        reporter.close()
        pid = report.read(16)
    if go_between:
        _reap_unnoticed(go_between)
    if not pid:
        raise BlockingIOError("there is no room for another process")
    return int(pid)


def _reap_unnoticed(child: int) -> None:
    with contextlib.suppress(ChildProcessError):  # a thread of the user's was waiting too
        os.waitpid(child, 0)
    if not any_unreaped():
        signal.sigtimedwait([signal.SIGCHLD], 0)


def own_name() -> str:
    with open("/proc/self/comm", "rb") as file:
        return os.fsdecode(file.read()[:-1])


def rename(name: str) -> None:
    with contextlib.suppress(OSError), open("/proc/self/comm", "wb") as file:
        file.write(os.fsencode(name))


def _set_apart(name: str, shared: set[int]) -> None:
    """A pipe, a port or a lock must end when the kernel closes it. Each number stays taken, since
    some object will close it."""
    rename(name)
    descriptors = set(map(int, os.listdir("/proc/self/fd"))) - shared
    for descriptor in descriptors:
        with contextlib.suppress(OSError):  # the listing's own
            is_inheritable = os.get_inheritable(descriptor)
            stand_in = _stand_in(descriptor)
            os.dup2(stand_in, descriptor, is_inheritable)
            os.close(stand_in)


def _stand_in(descriptor: int) -> int:
    """A file is opened anew, at the same offset. Anything else is as if its other end had gone."""
    status = os.fstat(descriptor)
    is_harmless = stat.S_ISCHR(status.st_mode) and os.major(status.st_rdev) == MEMORY_DEVICES
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode) or is_harmless:
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & REOPENED_FLAGS
            reopened = os.open(f"/proc/self/fd/{descriptor}", flags)
            with contextlib.suppress(OSError):
                if stat.S_ISREG(status.st_mode) and flags & os.O_ACCMODE != os.O_RDONLY:
                    held_files.note(descriptor, reopened, status.st_size)
                os.lseek(reopened, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            return reopened
    ours, theirs = socket.socketpair()
    theirs.close()
    return ours.detach()


class Trials:
    """Runs calls in a fork first. Once the budget is spent, it tries only those of a new kind."""

    def __init__(self, budget_s: float) -> None:
        self._budget_s = budget_s
        self._tried: set[object] = set()

    def next_variable(self) -> None:
        self._tried.clear()

    def survives(
        self, kind: object, longest_s: float, call: Callable[..., object], *arguments: object
    ) -> bool:
        """False if the call ends its process, or takes too long."""
        if self._budget_s <= 0 and kind in self._tried:
            return True
        start = time.monotonic()
        try:
            has_survived = _try(longest_s, call, arguments)
        except OSError:  # there is no room to find out
            return True
        if has_survived:
            self._tried.add(kind)
            self._budget_s -= time.monotonic() - start
        return has_survived


def _try(longest_s: float, call: Callable[..., object], arguments: tuple[object, ...]) -> bool:
    reading, writing = os.pipe()
    with open(reading, "rb", 0) as report, open(writing, "wb", 0) as reporter:
        if not (child := _fork()):
            with contextlib.suppress(BaseException):
                call(*arguments)
            reporter.write(b".")
            os._exit(0)
        reporter.close()
        has_survived = bool(select.select([report], [], [], longest_s)[0] and report.read(1))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return has_survived

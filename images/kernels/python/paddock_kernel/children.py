"""The children that the guest killed with an interrupted cell."""

import contextlib
import gc
import os
import re
import signal
import subprocess
import sys


def await_killed() -> None:
    """On a busy host they take a while to die, and reap() would pass over them."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
            pending = re.search(rb"^ShdPnd:\t(\w+)", status.read(), re.MULTILINE)
            if pending and int(pending[1], 16) >> (signal.SIGKILL - 1) & 1:
                os.waitid(os.P_PID, int(pid), os.WEXITED | os.WNOWAIT)  # fails unless it is ours


def reap() -> None:
    """Until they are waited for, they count against the sandbox's limit of processes."""
    # Their owners go first, or they would lose the exit status.
    for owner in gc.get_objects():
        if issubclass(type(owner), subprocess.Popen):
            with contextlib.suppress(Exception):  # it may be half made
                owner.poll()
    if multiprocessing := sys.modules.get("multiprocessing"):
        multiprocessing.active_children()
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def any_unreaped() -> bool:
    with contextlib.suppress(ChildProcessError):
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    return False

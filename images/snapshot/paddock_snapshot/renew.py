"""What must differ between two copies of one saved interpreter. The kernel reseeds `random` and
NumPy itself, in every sandbox."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_mallopt = ctypes.CDLL(None).mallopt
_before_fork, _after_fork = ctypes.pythonapi.PyOS_BeforeFork, ctypes.pythonapi.PyOS_AfterFork_Child


def environment(inherited: dict[str, str]) -> None:
    """Takes this process's own environment, and keeps what the preloaded modules had set."""
    descriptor = os.open("/proc/self/environ", os.O_RDONLY)
    entries = os.fsdecode(os.read(descriptor, 1 << 20)).split("\0")
    os.close(descriptor)
    own = {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
    own.pop("PADDOCK_RESTORE_ATTEMPTS", None)
    for name in inherited.keys() - own.keys():
        os.environ.pop(name, None)
    os.environ.update(own.items() - inherited.items())


def libraries() -> None:
    # Large blocks get their own mappings again, at about the sizes that glibc would settle on.
    _mallopt(_M_MMAP_MAX, 65536)
    _mallopt(_M_MMAP_THRESHOLD, 8 << 20)
    _mallopt(_M_TRIM_THRESHOLD, 16 << 20)
    # To Python, and to whatever asked to hear of forks, a copy is a forked child.
    _before_fork()
    _after_fork()
    # These notice a fork by its new pid, but every sandbox's kernel has the same one.
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["_name_sequence"] = None
    if ssl := sys.modules.get("_ssl"):
        ssl.RAND_add(os.urandom(64), 64)
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)

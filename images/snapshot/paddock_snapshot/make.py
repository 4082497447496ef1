"""Prepares a kernel, forks it, and saves the stopped child."""

import ctypes
import os
import platform
import re
import signal
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from paddock_kernel.cell import Language
from paddock_kernel.python import prepare
from paddock_kernel.server import serve
from paddock_site import after_import

from . import SnapshotError, check, heap, immortal, layout, renew
from .thread import Thread


def save_kernel(target: Path) -> None:
    if platform.machine() != "x86_64":
        raise SnapshotError(f"snapshots need an x86-64 host, and this is {platform.machine()}")
    if not os.path.exists("/proc/self/pagemap"):
        raise SnapshotError("this runtime hides a process's pages, as gVisor does")
    inherited = dict(os.environ)
    language = prepare()
    if language.problem:
        raise SnapshotError(f"a preload failed: {language.problem}")
    if held := _open_files():
        raise SnapshotError(f"a preloaded module keeps {held[0]} open")

    _remember_libraries()
    immortal.mark_definitions()
    thread = Thread()
    # A real fork, because that is what libraries prepare for: OpenBLAS stops its threads.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        heap.fill_holes()
        thread.stop_until_restored()
        _run_restored(language, inherited)
    try:
        if len(os.listdir("/proc/self/task")) > 1:
            raise SnapshotError("a preloaded module keeps a thread running")
        if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
            raise SnapshotError("the interpreter ended before it could be saved")
        _write(child, thread, target)
    finally:
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)


def _run_restored(language: Language, inherited: dict[str, str]) -> NoReturn:
    renew.environment(inherited)
    renew.libraries()
    if check.is_wanted():
        check.report_and_exit()
    serve(language, start="snapshot")


def _remember_libraries() -> None:
    """threadpoolctl finds BLAS by its name in /proc/self/maps, where a copy shows the snapshot."""
    saved = set(re.findall(r" (/.*\.so[^/\n]*)$", Path("/proc/self/maps").read_text(), re.M))
    # The loader knows a library again by its name or its device, and each container's device is
    # another. Opening it here by its real path adds that name, so a copy does not load it twice.
    for path in saved:
        with suppress(OSError):
            ctypes.CDLL(path, os.RTLD_NOLOAD)

    def adjust(threadpoolctl: Any) -> None:
        controller = threadpoolctl.ThreadpoolController
        load = controller._load_libraries

        def load_saved_ones_too(self: Any) -> None:
            load(self)
            for path in saved:
                self._make_controller_from_path(path)

        controller._load_libraries = load_saved_ones_too

    after_import("threadpoolctl", adjust)


def _open_files() -> list[str]:
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd") if int(name) > 2]
    return [os.readlink(link) for link in links if os.path.lexists(link)]


def _write(pid: int, thread: Thread, target: Path) -> None:
    unfinished = target.with_suffix(".part")
    resume = struct.pack("<3Q", thread.pointer, thread.resume_function, thread.resume_argument)
    try:
        with unfinished.open("wb", buffering=0) as file:
            layout.write(pid, resume, file)
            os.fsync(file.fileno())
        unfinished.rename(target)
    finally:
        unfinished.unlink(missing_ok=True)

"""The Node process, and the lines of JSON that pass to and from it (see runtime/orders.js)."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
from pathlib import Path
from typing import Any, NoReturn

from paddock_kernel import interrupts, limits

RUNTIME = "/opt/paddock/kernels/javascript/runtime/main.js"
FLAGS = [
    "--disable-warning=ExperimentalWarning",  # for the loader that serves a cell's import()
    "--no-force-async-hooks-checks",  # an interrupt unwinds a callback without telling the hooks
]


class Node:
    """Its death is this process's too, and of the same cause, since it holds all the state."""

    def __init__(self) -> None:
        orders, self._orders = os.pipe()
        self._reports, reports = os.pipe()
        # By itself V8 would abort well below the sandbox's limit.
        heap = [f"--max-old-space-size={limit >> 20}"] if (limit := limits.memory()) else []
        self._process = subprocess.Popen(
            ["node", *FLAGS, *heap, RUNTIME, str(orders), str(reports)], pass_fds=(orders, reports)
        )
        self._ended = os.pidfd_open(self._process.pid)
        self._unread = bytearray()
        os.close(orders)
        os.close(reports)

    def send(self, **order: object) -> None:
        with contextlib.suppress(BrokenPipeError), open(self._orders, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(order).encode() + b"\n")

    def receive(self) -> Any:
        """A KeyboardInterrupt loses nothing."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            with interrupts.allowed():
                self.wait_for(self._reports)
            if not (chunk := os.read(self._reports, 1 << 16)):
                self._follow_it()
            self._unread += chunk
        line = self._unread[:end]
        del self._unread[: end + 1]
        return json.loads(line)

    def wait_for(self, descriptor: int) -> None:
        if descriptor not in select.select([descriptor, self._ended], [], [])[0]:
            self._follow_it()

    def forget_peak(self) -> None:
        with contextlib.suppress(OSError):
            Path(f"/proc/{self._process.pid}/clear_refs").write_text("5")

    def peak_kb(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_bytes()
        return max(map(int, re.findall(rb"^Vm(?:HWM|RSS):\s*(\d+)", status, re.M)), default=0)

    def _follow_it(self) -> NoReturn:
        code = self._process.wait()
        if code < 0:
            with contextlib.suppress(OSError):  # SIGKILL has no handler to reset
                signal.signal(-code, signal.SIG_DFL)
            signal.raise_signal(-code)
        os._exit(code)

"""Which cell began the work that is running, so that none is passed off as a later cell's.

A thread or a task belongs to the cell that started it. A pool's thread outlasts many jobs, so there
each job belongs to the cell that submitted it.
"""

import functools
import threading
from contextvars import ContextVar
from typing import Any

from paddock_site import after_import

_origin: ContextVar[int] = ContextVar("cell")  # asyncio hands it down to tasks
_running = 0


def begin_cell(number: int) -> None:
    global _running
    _running = number
    _origin.set(number)


def end_cell() -> None:
    global _running
    _running = 0


def _current() -> int:
    """0 if it is not known."""
    return _origin.get(0) or getattr(threading.current_thread(), "_cell", 0)


def earlier_cell() -> int:
    """The caller's cell, if that has ended; otherwise 0."""
    origin = _origin.get(0) or _current()  # every write asks, so the usual case saves a call
    return 0 if origin == _running else origin


def install() -> None:
    start = threading.Thread.start

    @functools.wraps(start)
    def start_for_this_cell(thread: Any) -> None:
        # The jobs of multiprocessing's ThreadPool cannot be told apart.
        if type(thread).__name__ != "DummyProcess":
            thread._cell = _current()
        start(thread)

    threading.Thread.start = start_for_this_cell  # type: ignore[method-assign, assignment]
    after_import("concurrent.futures.thread", _follow_jobs)


def _follow_jobs(module: Any) -> None:
    class Job(module._WorkItem):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self._cell = _current()

        def run(self, *arguments: Any) -> None:
            vars(threading.current_thread())["_cell"] = self._cell
            super().run(*arguments)

    module._WorkItem = Job

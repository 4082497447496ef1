"""Turns SIGINT into KeyboardInterrupt, but only where that cannot break the kernel.

A signal that comes at any other point of a cell is kept until the next place that allows it.
"""

import signal
import threading
from types import FrameType

_allowed = False
_pending = False
_arrived = False


def _on_interrupt(number: int, frame: FrameType | None) -> None:
    global _arrived, _pending
    _arrived = True
    # The frames of this module switch the state, and must be left to finish.
    if _allowed and not (frame and frame.f_globals is globals()):
        raise KeyboardInterrupt
    _pending = True


def arrived() -> bool:
    """Whether a signal has come since this was last asked."""
    global _arrived
    answer, _arrived = _arrived, False
    return answer


def reset() -> None:
    """Forgets an earlier signal, and takes the handler back from the last cell."""
    global _allowed, _pending
    _allowed = _pending = False
    signal.signal(signal.SIGINT, _on_interrupt)


def _switch(allow: bool) -> None:
    global _allowed, _pending
    if allow and _pending:
        _pending = False
        raise KeyboardInterrupt
    _allowed = allow


class _Region:
    def __init__(self, allow: bool) -> None:
        self._allow = allow
        self._before = _allowed
        self._in_main_thread = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> None:
        if self._in_main_thread:
            _switch(self._allow)

    def __exit__(self, *exception: object) -> None:
        if self._in_main_thread:
            _switch(self._before)


def allowed() -> _Region:
    return _Region(allow=True)


def deferred() -> _Region:
    return _Region(allow=False)

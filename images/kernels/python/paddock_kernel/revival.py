"""The functions that a saved pickle calls. Their names and arguments are part of the stored format.

Every step that could fail goes through one of them, and leaves a Lost in place of its object. So
the pickle is always read to its end, and the objects that other variables share are all there.
"""

import functools
import gc
import importlib
import importlib.util
import linecache
import marshal
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from . import forks

CONTAINERS = (list, tuple, dict, set, frozenset)
TICK_S = 0.1
TRIALS_S = 0.5


class Lost:
    """Stands for what could not be saved or loaded."""


class _TooSlow(BaseException):
    pass


class Attempt:
    """One load. Use it as a context manager."""

    def __init__(self, stall_s: float, left_s: float, is_copy: bool) -> None:
        self.is_copy = is_copy
        self.has_losses = False
        self.parts: dict[int, list[object]] = {}  # what each object was made of
        self.broken: set[int] = set()
        self.made: list[object] = []  # keeps those ids from being used again
        self.trials = forks.Trials(TRIALS_S)
        self.stall_s = stall_s
        self._deadline = time.monotonic() + left_s
        self._steps = self._steps_at_tick = self._depth = 0
        self._stalled_s = 0.0
        self._sound: set[int] = set()
        self._hashes: dict[type, Any] = {}  # each class's own, while it is guarded; or None

    def __enter__(self) -> "Attempt":
        global _attempt
        _attempt = self
        self._handler = signal.signal(signal.SIGALRM, self._tick)
        signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
        return self

    def __exit__(self, *exception: object) -> None:
        global _attempt
        del _attempt
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, self._handler)
        for kind, own in self._hashes.items():
            if own:
                type.__setattr__(kind, "__hash__", own)

    def guard_hashes(self, kind: type) -> None:
        """The unpickler itself hashes each key and member, and an error there would end the load.
        In a cycle, it does so before the object has its attributes."""
        if kind in self._hashes:
            return
        own = vars(kind).get("__hash__") if kind.__module__ == "__main__" else None
        self._hashes[kind] = own
        if own:
            type.__setattr__(kind, "__hash__", lambda target: self._hash(own, target))
        for base in kind.__bases__:
            self.guard_hashes(base)

    def _hash(self, own: Callable[[object], int], target: object) -> int:
        try:
            return own(target)
        except Exception:
            self.mark_broken(target)
            return id(target)

    def mark_broken(self, target: object) -> None:
        self.has_losses = True
        self.broken.add(id(target))
        self.made.append(target)

    def _tick(self, number: int, frame: object) -> None:
        is_stalled = self._depth and self._steps == self._steps_at_tick
        self._stalled_s = self._stalled_s + TICK_S if is_stalled else 0
        self._steps_at_tick = self._steps
        if is_stalled and (self._stalled_s > self.stall_s or time.monotonic() > self._deadline):
            raise _TooSlow

    def run(self, step: Callable[..., Any], *arguments: object) -> Any:
        """Its result, or a Lost."""
        self._steps += 1
        try:
            self._depth = 1
            result = step(*arguments)
            self._depth = 0
        except BaseException:
            self._depth = 0
            return lost()
        return result

    def is_sound(self, value: object) -> bool:
        """Whether nothing that is lost can be reached from it."""
        seen: set[int] = set()
        waiting = [value] if self.has_losses else []
        while waiting:
            item = waiting.pop()
            key = id(item)
            if type(item) is Lost or key in self.broken:
                return False
            if key in seen or key in self._sound:
                continue
            if key in self.parts:
                seen.add(key)
                waiting += self.parts[key]
            elif gc.is_tracked(item) and (type(item) in CONTAINERS or id(type(item)) in self.parts):
                seen.add(key)
                waiting += gc.get_referents(item)
            elif type(item) in (tuple, dict):  # it may still hold an array of objects
                waiting += [each for each in gc.get_referents(item) if id(each) in self.parts]
        self._sound |= seen
        return True


_attempt: Attempt


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _attempt.run(super().find_class, module, name)


def lost() -> Lost:
    _attempt.has_losses = True
    return Lost()


def make(maker: Callable[..., Any], *arguments: object) -> Any:
    made = _attempt.run(maker, *arguments)
    # What only looks a thing up, as getattr does, may give one that exists already.
    _attempt.parts.setdefault(id(made), []).append(arguments)
    _attempt.made.append(made)
    _attempt.guard_hashes(type(made))
    return made


def fill(target: Any, contents: tuple[Any, ...]) -> None:
    _attempt.parts.setdefault(id(target), []).append(contents)
    if type(target) is not Lost and type(_attempt.run(_fill, target, *contents)) is Lost:
        _attempt.mark_broken(target)


def make_warily(kind: type, maker: Callable[..., Any], *arguments: object) -> Any:
    """For the user's own code, which is tried in a fork first, in case it ends the process."""
    if _attempt.trials.survives((kind, make), _attempt.stall_s, maker, *arguments):
        return make(maker, *arguments)
    return lost()


def fill_warily(target: Any, contents: tuple[Any, ...]) -> None:
    if _attempt.trials.survives((type(target), fill), _attempt.stall_s, _fill, target, *contents):
        fill(target, contents)
    else:
        _attempt.mark_broken(target)


def _fill(target: Any, state: Any, items: Any = (), pairs: Any = (), setter: Any = None) -> None:
    """What pickle does with the rest of a reduction."""
    if items and hasattr(target, "extend"):
        target.extend(items)
    else:
        for item in items:
            target.append(item)
    for key, value in pairs:
        target[key] = value
    if state is None:
        return
    if setter:
        setter(target, state)
    elif hasattr(type(target), "__setstate__"):
        target.__setstate__(state)
    else:
        state, slots = state if isinstance(state, tuple) and len(state) == 2 else (state, None)
        for name, value in (state or {}).items():
            vars(target)[sys.intern(name) if type(name) is str else name] = value
        for name, value in (slots or {}).items():
            setattr(target, name, value)


def is_copy() -> bool:
    return _attempt.is_copy


def member(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def code(magic: bytes, marshalled: bytes, source: Any) -> CodeType:
    if magic != importlib.util.MAGIC_NUMBER:
        raise ValueError("it was compiled by another version of Python")
    made: CodeType = marshal.loads(marshalled)
    if source:
        linecache.cache[made.co_filename] = source
    return made


def function(compiled: CodeType, closure: tuple[CellType, ...] | None) -> FunctionType:
    """A function of a cell, which sees the live variables."""
    return FunctionType(compiled, vars(sys.modules["__main__"]), closure=closure)


def cached(wrapped: FunctionType, size: int | None, is_typed: bool) -> object:
    return functools.lru_cache(size, is_typed)(wrapped)


def empty_cell() -> CellType:
    return CellType()


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def closed_file(name: object, mode: str) -> Any:
    """What `with open(...) as file` leaves behind."""
    with open(os.devnull, mode.replace("x", "w")) as file:
        binary: Any = getattr(file, "buffer", file)
        getattr(binary, "raw", binary).name = name
    return file

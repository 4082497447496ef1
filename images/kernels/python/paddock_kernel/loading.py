"""Fills a new kernel with what saving.py pickled, and tells images/state which names are lost."""

import gc
import importlib
import json
import os
import sys
from typing import Any, BinaryIO

from . import arrays, environment, imports, installed, randomness, revival, saving
from .shell import Shell


def load(address: str, shell: Shell) -> None:
    """If this raises, the kernel must not be used."""
    with saving.connect(address) as peer, peer.makefile("rb") as stream:
        gc.disable()  # nothing here is garbage yet
        with revival.Attempt(**json.loads(stream.readline())) as attempt:
            _restore_surroundings(stream, attempt, shell)
            lost = _restore_variables(stream, attempt, shell.user_ns)
        gc.enable()
        saving.send(peer, b"F", lost)


def _restore_surroundings(stream: BinaryIO, attempt: revival.Attempt, shell: Shell) -> None:
    modules = revival.Unpickler(stream).load()
    saved = revival.Unpickler(stream).load()
    attempt.run(os.chdir, saved["folder"])
    attempt.run(environment.restore_changes, saved["environment"])
    _restore_path(saved["path"], saved["own_path"])
    shell.compile.flags |= saved["compiler_flags"]
    importlib.invalidate_caches()
    installed.refresh()
    _import_all(modules, attempt)
    for module, (state, is_seeded) in saved["random"].items():
        attempt.run(randomness.restore_global_state, module, state, is_seeded, attempt.is_copy)
    attempt.has_losses = False  # a variable that needs any of that is lost in its turn


def _restore_path(path: list[str], own_path: list[str]) -> None:
    """What the code added or removed, on top of what this image has."""
    kept = [entry for entry in path if entry in imports.own_path or entry not in own_path]
    sys.path[:] = kept + [entry for entry in imports.own_path if entry not in own_path + kept]


def _import_all(modules: list[str], attempt: revival.Attempt) -> None:
    missing: set[str] = set()
    for name in modules:
        package = name.partition(".")[0]
        if name not in sys.modules and package not in missing:
            attempt.run(importlib.import_module, name)
            if package not in sys.modules:
                missing.add(package)


def _restore_variables(
    stream: BinaryIO, attempt: revival.Attempt, namespace: dict[str, Any]
) -> list[str]:
    names, large, skipped = revival.Unpickler(stream).load()
    unpickler = revival.Unpickler(stream)
    values = {}
    for name in names:
        for _ in range(2 if name in large else 0):
            unpickler.load()  # it only aligns the memo
        attempt.trials.next_variable()
        values[name] = namespace[name] = unpickler.load()
    attempt.run(arrays.link_frames, attempt.made)
    lost = [name for name in names if not attempt.is_sound(values[name])]
    for name in lost:
        namespace.pop(name, None)
    return sorted(lost + skipped)

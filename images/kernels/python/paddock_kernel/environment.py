"""Applies a session's and a cell's variables to a Python that has already started.

What cannot be applied late makes the guest start a new Python instead (see kernel.json).
"""

import locale
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_session: dict[str, str] = {}
_given: dict[str, str] = {}  # what os.environ would hold if the code had changed nothing

Change = tuple[str | None, str | None]
"""The session's value for a name, and the one that the code put in its place."""


def update(variables: Mapping[str, str | None]) -> None:
    """None removes a variable."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()
    if variables.keys() & {"LANG", "LC_ALL", "LC_CTYPE"}:
        try:
            chosen = locale.setlocale(locale.LC_CTYPE, "")
        except locale.Error:
            chosen = "C"
        if chosen == "C":  # where a new Python uses UTF-8 too
            locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    if variables.keys() & {"TMPDIR", "TEMP", "TMP"} and (tempfile := sys.modules.get("tempfile")):
        vars(tempfile)["tempdir"] = None


@contextmanager
def overlaid(variables: Mapping[str, str]) -> Iterator[None]:
    if not variables:
        yield
        return
    before = {name: os.environ.get(name) for name in variables}
    update(variables)
    yield
    update(before)


def begin() -> None:
    _given.update(os.environ)


def follow_session(variables: dict[str, str]) -> None:
    """Applies only what the session changed, so that a cell's own changes last."""
    global _session
    if variables != _session:
        news = dict(variables.items() - _session.items())
        gone = _session.keys() - variables.keys()
        update(news | dict.fromkeys(gone))
        _given.update(news)
        for name in gone:
            _given.pop(name, None)
        _session = variables


def changes() -> dict[str, Change]:
    names = {name for name, _ in _given.items() ^ dict(os.environ).items()}
    return {name: (_session.get(name), os.environ.get(name)) for name in sorted(names)}


def restore_changes(saved: dict[str, Change]) -> None:
    """A new value of the session's wins, as it would have in the old kernel."""
    update({name: own for name, (given, own) in saved.items() if _session.get(name) == given})

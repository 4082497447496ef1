"""Applies a session's and a cell's variables to a Python that has already started.

What cannot be applied late makes the guest start a new Python instead (see kernel.json).
"""

import locale
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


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

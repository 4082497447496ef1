"""Turns an exception into an error that shows only the user's code and says what to do next."""

import contextlib
import errno
import os
import re
import shutil
import socket
import traceback
from collections.abc import Iterator
from pathlib import Path

from paddock_site import packages

from . import limits, replacements
from .cell import CellError

# In characters. Even if JSON needs six bytes for each, an error fits the guest's 96 KiB.
MAX_NAME, MAX_VALUE, MAX_TRACEBACK = 200, 4000, 11_000

LIBRARY_FOLDERS = ("/opt/paddock/", "/usr/lib/", "/home/user/.local/")
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
NO_NETWORK = "The sandbox has no network. Upload the data as a file instead."
OWN_LOCALHOST = (
    "In the sandbox, localhost is the sandbox's own, not your machine, and nothing there listens "
    "on that port. Start the server in the sandbox, or upload the data as a file."
)
MISSING_EXTENSION = re.compile(r'Failed to download extension "(\w+)"')
EXTENSION_STAND_INS = {
    "sqlite_scanner": "df = pd.read_sql('SELECT * FROM name', sqlite3.connect(path))",
    "excel": "df = pd.read_excel(path)",
}


def is_user_file(name: str) -> bool:
    if name.startswith("<"):
        return name.startswith(("<cell ", "<timed ", "<magic-", "<string>"))
    return name.startswith("/") and not name.startswith(LIBRARY_FOLDERS)


def describe(error: BaseException) -> CellError:
    try:
        value = error.msg if isinstance(error, SyntaxError) and error.msg else str(error)
    except Exception:
        value = "<the exception's str() failed>"
    if isinstance(error, SyntaxError) and error.lineno:
        value += f" ({error.filename}, line {error.lineno})"
    kind = limits.kind_of(error, value)
    text = format_traceback(error)
    if advice := next(filter(None, map(_advice, _chain(error))), None) or _for_library(
        error, value
    ):
        stop = "" if value.endswith("?") else "."
        value = f"{value.rstrip('.')}{stop} {advice}" if value else advice
        text += f"\n{advice}"
    return {
        "kind": kind,
        "name": type(error).__name__[:MAX_NAME],
        "value": _shorten(COLOUR.sub("", value), MAX_VALUE),
        "traceback": _shorten(COLOUR.sub("", text), MAX_TRACEBACK),
    }


def format_traceback(error: BaseException) -> str:
    try:
        report = traceback.TracebackException.from_exception(error, lookup_lines=False)
        _keep_user_frames(report)
        return "".join(report.format()).rstrip()
    except Exception:  # exceptions are the user's objects, and can misbehave in any way
        return type(error).__name__


def _keep_user_frames(report: traceback.TracebackException) -> None:
    report.stack[:] = [frame for frame in report.stack if is_user_file(frame.filename)]
    for inner in (report.__cause__, report.__context__, *(report.exceptions or [])):
        if inner:
            _keep_user_frames(inner)
    # A library that raises the same thing twice adds nothing.
    if (cause := report.__cause__) and not cause.stack and str(cause) == str(report):
        report.__cause__, report.__suppress_context__ = None, True
    if report.__context__ and not report.__context__.stack:
        report.__suppress_context__ = True


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2 - 30
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _advice(error: BaseException) -> str | None:
    """Names the rule of the sandbox that is behind an error, if one is."""
    if isinstance(error, ModuleNotFoundError) and "." not in (error.name or "."):
        return packages.advice()
    if isinstance(error, MemoryError):
        limit = _cgroup_limit("memory.max", "memory/memory.limit_in_bytes")
        return f"The sandbox's memory limit is {limit >> 20} MiB." if limit else None
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, socket.gaierror) or number == errno.ENETUNREACH:
        return NO_NETWORK
    if number == errno.ECONNREFUSED:
        return OWN_LOCALHOST
    if number == errno.EROFS:
        return "Only /home/user and /tmp can be written, and datasets are read-only."
    if number == errno.ENOSPC:
        return _space_advice()
    if number == errno.EAGAIN or error.args == ("can't start new thread",):
        limit = _cgroup_limit("pids.max", "pids/pids.max")
        return f"The sandbox allows {limit} processes and threads in all." if limit else None
    return None


def _for_library(error: BaseException, message: str) -> str | None:
    if missing := MISSING_EXTENSION.search(message):
        return _extension_advice(missing[1])
    if isinstance(error, OSError) and f"[Errno {errno.ECONNREFUSED}]" in message:
        return OWN_LOCALHOST  # asyncio joins the errors of several addresses in one text
    if type(error).__module__ == "locale" and "unsupported locale" in message:
        return "`locale -a` lists the sandbox's locales. All are UTF-8."
    try:
        return replacements.advice(error, message)
    except Exception:  # it looks at the user's objects
        return None


def _extension_advice(name: str) -> str:
    text = "The sandbox has no network, so DuckDB has only its built-in extensions. "
    if stand_in := EXTENSION_STAND_INS.get(name):
        return f"{text}Use pandas, {stand_in}, and then duckdb.sql('SELECT * FROM df')."
    return f"{text}It reads local CSV, JSON and Parquet files, and any DataFrame by its name."


def _space_advice() -> str:
    sizes = ", ".join(
        f"{folder} holds {shutil.disk_usage(folder).total >> 20} MiB"
        for folder in ("/home/user", "/tmp")
        if os.path.isdir(folder)
    )
    return f"The workspace is limited: {sizes}. Delete files, or use a larger policy."


def _cgroup_limit(*names: str) -> int | None:
    for name in names:
        with contextlib.suppress(OSError, ValueError):
            return int(Path("/sys/fs/cgroup", name).read_text())
    return None

"""Turns an exception into an error that shows only the user's code and says what to do next."""

import errno
import re
import socket
import traceback
from collections.abc import Iterator

from paddock_site import packages

from . import limits, network, replacements
from .cell import CellError, cell_error

LIBRARY_FOLDERS = ("/opt/paddock/", "/usr/lib/", "/home/user/.local/")
NO_ROUTE = re.compile("translate host name|failed to resolve host|Network is unreachable")
MISSING_EXTENSION = re.compile(r'Failed to download extension "(\w+)"')
DUCKDB_MEMORY = (
    "To give DuckDB less to hold, filter first, use approx_count_distinct and approx_quantile, or "
    "run the query on one part at a time (WHERE hash(key) % 8 = 0, then 1, and so on)."
)
EXTENSION_STAND_INS = {
    "sqlite_scanner": "df = pd.read_sql('SELECT * FROM name', sqlite3.connect(path))",
    "excel": "df = pd.read_excel(path)",
}
REMOTE_STAND_INS = {
    "httpfs": "df = pd.read_csv(url) or pd.read_parquet(url)",
    "postgres_scanner": "df = pd.read_sql(query, 'postgresql://USER:PASSWORD@HOST:PORT/NAME')",
    "mysql_scanner": "df = pd.read_sql(query, 'mysql://USER:PASSWORD@HOST:PORT/NAME')",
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
    return cell_error(kind, type(error).__name__, value, text)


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


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _advice(error: BaseException) -> str | None:
    """Names the rule of the sandbox that is behind an error, if one is and the daemon will not."""
    if isinstance(error, ModuleNotFoundError) and "." not in (error.name or "."):
        return packages.advice()
    if isinstance(error, MemoryError):
        limit = limits.memory()
        return f"The sandbox's memory limit is {limit >> 20} MiB." if limit else None
    number = error.errno if isinstance(error, OSError) else None
    if isinstance(error, socket.gaierror) or number == errno.ENETUNREACH:
        return network.no_route()
    if number == errno.ECONNREFUSED:
        return network.own_localhost()
    if number in (errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT):
        return network.refused_socket()
    if number == errno.EROFS:
        return limits.READ_ONLY
    if error.args == ("Cannot call rmtree on a symbolic link",):  # which its text leaves out
        return "That folder is a link, which rmtree refuses. Remove what is in it instead."
    return None


def _for_library(error: BaseException, message: str) -> str | None:
    if missing := MISSING_EXTENSION.search(message):
        return _extension_advice(missing[1])
    if type(error).__name__ == "OutOfMemoryException":
        return DUCKDB_MEMORY
    if isinstance(error, OSError) and f"[Errno {errno.ECONNREFUSED}]" in message:
        return network.own_localhost()  # asyncio joins the errors of several addresses in one text
    if type(error).__module__.startswith(("psycopg", "sqlalchemy")):  # libpq gives only text
        if NO_ROUTE.search(message):
            return network.no_route()
        if "failed: Connection refused" in message:
            return network.own_localhost()
    if type(error).__module__ == "locale" and "unsupported locale" in message:
        return "`locale -a` lists the sandbox's locales. All are UTF-8."
    try:
        return replacements.advice(error, message)
    except Exception:  # it looks at the user's objects
        return None


def _extension_advice(name: str) -> str:
    cause = "cannot download from DuckDB's site" if network.summary() else "has no network"
    text = f"The sandbox {cause}, so DuckDB has only its built-in extensions. "
    stand_ins = EXTENSION_STAND_INS | (REMOTE_STAND_INS if network.summary() else {})
    if stand_in := stand_ins.get(name):
        return f"{text}Use pandas, {stand_in}, and then duckdb.sql('SELECT * FROM df')."
    return f"{text}It reads local CSV, JSON and Parquet files, and any DataFrame by its name."

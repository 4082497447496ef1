"""What the readers return."""

import math
from dataclasses import dataclass, field
from typing import Any

SAMPLE_ROWS = 3
MAX_SAMPLE_TEXT = 200
HAS_PASSWORD = "it has a password; save a copy without one"


class Unreadable(Exception):
    """The message completes "Cannot describe FILE: ", with the cause and the fix."""


class NotATable(Exception):
    """The file is of a kind that has no reader."""


def reason(error: Exception) -> str:
    """Why a file has no description, in the manner of Unreadable."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be read ({error.strerror})"
    if isinstance(error, MemoryError):
        return "it needs more memory than this sandbox has; use a larger policy"
    if isinstance(error, UnicodeDecodeError):
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        fix = "correct that, or read it in a cell with encoding_errors='replace'"
        return f"it is {error.encoding} except near {near!r}; {fix}"
    return f"it seems damaged ({type(error).__name__}: {str(error)[:200]})"


@dataclass
class Column:
    name: str
    type: str
    nulls: int


@dataclass
class Table:
    name: str
    rows: int
    columns: list[Column]
    sample: list[dict[str, object]]
    read_with: str
    notes: list[str] = field(default_factory=list)
    top_rows: list[list[str]] = field(default_factory=list)  # raw, if the header is not plain


@dataclass
class Contents:
    format: str
    tables: list[Table]
    notes: list[str] = field(default_factory=list)


def measure(name: str, frame: Any, read_with: str, notes: list[str]) -> Table:
    columns = [
        Column(str(label), str(values.dtype), int(values.isna().sum()))
        for label, values in frame.items()
    ]
    head = frame.head(SAMPLE_ROWS).astype(object)
    head = head.where(head.notna(), None)
    sample = [
        {column.name: _for_json(value) for column, value in zip(columns, row, strict=True)}
        for row in head.itertuples(index=False, name=None)
    ]
    return Table(name, len(frame), columns, sample, read_with, notes)


def set_counts(table: Table, rows: int, nulls: list[int], masked: bool = False) -> None:
    """Corrects a table that was measured on its first rows. `masked` types can hold a null."""
    table.rows = rows
    for column, number in zip(table.columns, nulls, strict=True):
        column.nulls = number
        if number and column.type == "bool":
            column.type = "boolean" if masked else "object"
        elif number and column.type.startswith(("int", "uint")):
            column.type = column.type.title().replace("Ui", "UI") if masked else "float64"


def _for_json(value: Any) -> object:
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat().removesuffix("T00:00:00")
    return shorten(str(value).replace("\0", ""), MAX_SAMPLE_TEXT)


def shorten(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def quote(value: object) -> str:
    """A value from the file, short and safe to put in a note."""
    return repr(shorten(str(value)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")

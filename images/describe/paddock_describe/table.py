"""What the readers return."""

import math
from dataclasses import dataclass, field
from typing import Any

SAMPLE_ROWS = 3
MAX_SAMPLE_TEXT = 200


class Unreadable(Exception):
    """The message completes "Cannot describe FILE: ", with the cause and the fix."""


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


def _for_json(value: Any) -> object:
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat().removesuffix("T00:00:00")
    text = str(value).replace("\0", "")
    return text if len(text) <= MAX_SAMPLE_TEXT else f"{text[:MAX_SAMPLE_TEXT]}…"


def quote(value: object) -> str:
    """A value from the file, short and safe to put in a note."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}…")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")

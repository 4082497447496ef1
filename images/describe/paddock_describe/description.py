"""Writes up what a file holds, as JSON and as text."""

import dataclasses
import json
import os
import re
from collections import Counter

from . import formats
from .table import Contents, Table, count

MAX_LISTED_COLUMNS = 120
MAX_LISTED_NOTES = 30
MAX_ANSWER = 4_000_000  # the daemon takes 4 MiB
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def describe(path: str) -> dict[str, object]:
    contents = formats.read(path)
    seen: Counter[str] = Counter()
    for table in contents.tables:
        seen[table.name] += 1
        table.name += f" #{seen[table.name]}" if seen[table.name] > 1 else ""
    description = _write_up(path, contents, in_full=True)
    if len(json.dumps(description)) <= MAX_ANSWER:
        return description
    contents.notes.insert(0, "To fit every table, samples are left out, and the text is brief.")
    for table in contents.tables:
        table.sample, table.top_rows = [], []
    return _write_up(path, contents, in_full=False)


def _write_up(path: str, contents: Contents, in_full: bool) -> dict[str, object]:
    tables = contents.tables
    texts = [_table_lines(table) if in_full else _table_lines(table)[:2] for table in tables]
    size = count(os.path.getsize(path), "byte")
    lines = [f"{path}: {contents.format}, {size}, {count(len(tables), 'table')}"]
    if len(tables) > 2:  # so that a reader who gets only the start knows of them all
        lines += [f"  {text[0].removeprefix('Table ')}" for text in texts]
    lines += _note_lines(contents.notes)
    lines += [line for text in texts if in_full for line in ["", *text]]
    notes = [f"{t.name}: {note}" if len(tables) > 1 else note for t in tables for note in t.notes]
    return {
        "path": path,
        "format": contents.format,
        "tables": [
            dataclasses.asdict(table) | {"text": _printable(text)}
            for table, text in zip(tables, texts, strict=True)
        ],
        "notes": contents.notes + notes,
        "text": _printable(lines),
    }


def _printable(lines: list[str]) -> str:
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], "\n".join(lines))


def _table_lines(table: Table) -> list[str]:
    listed = table.columns[:MAX_LISTED_COLUMNS]
    width = min(max((len(repr(column.name)) for column in listed), default=0), 32)
    lines = [
        f"Table {table.name!r}: {count(table.rows, 'row')}, {count(len(table.columns), 'column')}",
        f"Read with: {table.read_with}",
        "Columns:",
    ]
    for column in listed:
        nulls = f", {count(column.nulls, 'null')}" if column.nulls else ""
        lines.append(f"  {column.name!r:{width}}  {column.type}{nulls}")
    if len(listed) < len(table.columns):
        lines.append(f"  and {len(table.columns) - len(listed):,} more")
    if table.sample:
        lines.append("First rows:")
        for row in table.sample:
            lines.append(f"  {json.dumps(list(row.values())[: len(listed)], ensure_ascii=False)}")
    if table.top_rows:
        lines.append("Top rows, as in the file:")
        lines += [f"  {json.dumps(row, ensure_ascii=False)}" for row in table.top_rows]
    return lines + _note_lines(table.notes)


def _note_lines(notes: list[str]) -> list[str]:
    ordered = sorted(notes, key=lambda note: not note.startswith("Ambiguous"))
    lines = [f"- {note}" for note in ordered[:MAX_LISTED_NOTES]]
    if len(notes) > len(lines):
        lines.append(f"- {len(notes) - len(lines):,} more notes are in the JSON description.")
    return ["Notes:", *lines] if lines else []

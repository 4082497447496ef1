"""Chooses a reader by what the file holds, not by its name, and writes up what it finds."""

import dataclasses
import json
import os
import re
import zipfile

from . import delimited, json_files, parquet, spreadsheets
from .table import Contents, Table, Unreadable, count
from .text_files import TextFile

MAX_LISTED_COLUMNS = 120
MAX_LISTED_NOTES = 30
CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
OLE = b"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "content.xml": "ods"}


def describe(path: str) -> dict[str, object]:
    contents = _read(path)
    several = len(contents.tables) > 1
    notes = contents.notes + [
        f"{table.name}: {note}" if several else note
        for table in contents.tables
        for note in table.notes
    ]
    return {
        "path": path,
        "format": contents.format,
        "tables": [dataclasses.asdict(table) for table in contents.tables],
        "notes": notes,
        "text": _text(path, contents),
    }


def _read(path: str) -> Contents:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Unreadable("it is not a regular file; name one file")
    with open(path, "rb") as file:
        start = file.read(8)
    if not start:
        raise Unreadable("it is empty (0 bytes); export it again")
    if start.startswith(b"PAR1"):
        return parquet.read(path)
    if start.startswith(OLE):
        return spreadsheets.read(path, "xls")
    if start.startswith(b"PK\3\4"):
        with zipfile.ZipFile(path) as archive:
            parts = archive.namelist()
        for part, kind in WORKBOOK_PARTS.items():
            if part in parts:
                return spreadsheets.read(path, kind)
        if len(parts) > 1:
            raise Unreadable("it is an archive or a document, not a table; unpack it first")
    text = TextFile(path)
    contents = json_files.read(text) if json_files.holds_json(text) else delimited.read(text)
    contents.notes[:0] = text.notes
    return contents


def _text(path: str, contents: Contents) -> str:
    size = count(os.path.getsize(path), "byte")
    lines = [f"{path}: {contents.format}, {size}, {count(len(contents.tables), 'table')}"]
    lines += _note_lines(contents.notes)
    for table in contents.tables:
        lines += ["", *_table_lines(table)]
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
    return lines + _note_lines(table.notes)


def _note_lines(notes: list[str]) -> list[str]:
    ordered = sorted(notes, key=lambda note: not note.startswith("Ambiguous"))
    lines = [f"- {note}" for note in ordered[:MAX_LISTED_NOTES]]
    if len(notes) > len(lines):
        lines.append(f"- {len(notes) - len(lines):,} more notes are in the JSON description.")
    return ["Notes:", *lines] if lines else []

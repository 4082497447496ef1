"""The tables and views of a SQLite or DuckDB file, which is opened read-only."""

import contextlib
import os
import sqlite3
import urllib.parse
from collections.abc import Iterator
from typing import Any

from .recipe import run
from .table import Contents, Table, Unreadable, measure, set_counts

WHOLE_TABLE_VALUES = 1_000_000
SAMPLED_ROWS = 1000
DUCKDB_CONNECT = "__import__('duckdb').connect({!r}, read_only=True)"
IS_VIEW = "This is a view."

Listing = Iterator[tuple[str, str, list[str]]]  # each table's name, its name in SQL, and its notes


def read(path: str, kind: str) -> Contents:
    is_sqlite = kind == "sqlite"
    connect = _sqlite_connect(path) if is_sqlite else DUCKDB_CONNECT.format(path)
    try:
        database = run(connect)
    except Exception as error:
        if "set lock" not in str(error):
            raise
        raise Unreadable("a program has it open for writing; close that connection") from None
    contents = Contents(kind, [])
    with contextlib.closing(database):
        for name, source, notes in (_sqlite_tables if is_sqlite else _duckdb_tables)(database):
            try:
                contents.tables.append(_table(database, connect, name, source, notes))
            except Exception as error:  # as for a view of a table that is gone
                contents.notes.append(f"{name!r} cannot be read: {str(error).splitlines()[0]}")
    return contents


def _sqlite_connect(path: str) -> str:
    with open(path, "rb") as file:
        header = file.read(19)
    # SQLite would fill the rest of the last page with zeros, and give its rows as nulls.
    if os.path.getsize(path) % max(int.from_bytes(header[16:18]), 512):
        raise Unreadable("it is cut short within a page; copy the database again")
    # Even to read, SQLite makes files beside a database in WAL mode, unless told it cannot change.
    is_settled_wal = header[18:] == b"\2" and not os.path.exists(f"{path}-wal")
    mode = "immutable=1" if is_settled_wal else "mode=ro"
    is_plain = urllib.parse.quote(path) == path
    place = repr(path) if is_plain else f"__import__('urllib.parse').parse.quote({path!r})"
    return f"__import__('sqlite3').connect('file:' + {place} + '?{mode}', uri=True)"


def _sqlite_tables(database: Any) -> Listing:
    listing = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
    keys = """SELECT 'PRIMARY KEY(' || group_concat(name, ', ') || ')'
              FROM (SELECT name FROM pragma_table_info(:name) WHERE pk ORDER BY pk)
              UNION ALL
              SELECT 'FOREIGN KEY (' || group_concat("from", ', ') || ') REFERENCES ' || "table"
                     || coalesce('(' || group_concat("to", ', ') || ')', '')
              FROM pragma_foreign_key_list(:name) GROUP BY id"""
    for name, kind in database.execute(f"{listing} AND name NOT GLOB 'sqlite_*'").fetchall():
        notes = [IS_VIEW] * (kind == "view")
        with contextlib.suppress(sqlite3.Error):  # reading the table reports it
            notes += [key for (key,) in database.execute(keys, {"name": name}) if key]
        yield name, _quoted(name), notes


def _duckdb_tables(database: Any) -> Listing:
    listing = """SELECT table_catalog, table_schema, table_name, table_type
                 FROM information_schema.tables ORDER BY ALL"""
    keys = """SELECT constraint_text FROM duckdb_constraints()
              WHERE schema_name = ? AND table_name = ? AND constraint_type LIKE '%KEY'"""
    for catalog, schema, own, kind in database.execute(listing).fetchall():
        parts = [own] if schema == "main" else [schema, own]
        source = ".".join(map(_quoted, [catalog, *parts] if schema == catalog else parts))
        notes = [key for (key,) in database.execute(keys, [schema, own]).fetchall()]
        yield ".".join(parts), source, [IS_VIEW] * (kind == "VIEW") + notes


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table(database: Any, connect: str, name: str, source: str, notes: list[str]) -> Table:
    """`connect` is the expression that gave `database`."""
    is_sqlite = isinstance(database, sqlite3.Connection)
    call = "pd.read_sql_query({0!r}, {1})" if is_sqlite else "{1}.execute({0!r}).df()"
    query = f"SELECT * FROM {source}"
    names = [column[0] for column in database.execute(f"{query} LIMIT 0").description]
    counts = ", ".join(f"count({_quoted(column)})" for column in names)
    rows, *values = database.execute(f"SELECT count(*), {counts} FROM {source}").fetchone()
    is_large = rows * len(names) > WHOLE_TABLE_VALUES
    limit = f" LIMIT {SAMPLED_ROWS}" if is_large else ""
    frame = run(call.format(query + limit, "database"), database=database)
    table = measure(name, frame, call.format(query, connect), notes)
    if is_large:
        table.notes.append("The table is large. To save memory, filter or aggregate in the query.")
        set_counts(table, rows, [rows - each for each in values], masked=not is_sqlite)
    return table

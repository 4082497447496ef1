"""The tables and views of a SQLite or DuckDB file, which is opened read-only."""

import contextlib
import os
import sqlite3
import urllib.parse
from typing import Any

from .recipe import run
from .table import Contents, Table, Unreadable, measure, set_nulls

WHOLE_TABLE_VALUES = 1_000_000
SAMPLED_ROWS = 1000


def read_sqlite(path: str) -> Contents:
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
    connect = f"__import__('sqlite3').connect('file:' + {place} + '?{mode}', uri=True)"
    contents = Contents("sqlite", [])
    with contextlib.closing(run(connect)) as database:
        listing = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view')"
        for name, kind in database.execute(f"{listing} AND name NOT GLOB 'sqlite_*'").fetchall():
            try:
                table = _table(database, connect, name, _quoted(name))
            except sqlite3.Error as error:
                contents.notes.append(f"The {kind} {name!r} cannot be read: {error}.")
                continue
            table.notes += ["This is a view."] if kind == "view" else _sqlite_keys(database, name)
            contents.tables.append(table)
    return contents


def _sqlite_keys(database: Any, name: str) -> list[str]:
    primary = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    foreign = """SELECT group_concat("from", ', '), "table", group_concat("to", ', ')
                 FROM pragma_foreign_key_list(?) GROUP BY id"""
    key = ", ".join(column for (column,) in database.execute(primary, [name]))
    return [f"PRIMARY KEY({key})"] * bool(key) + [
        f"FOREIGN KEY ({own}) REFERENCES {table}" + (f"({theirs})" if theirs else "")
        for own, table, theirs in database.execute(foreign, [name])
    ]


def read_duckdb(path: str) -> Contents:
    import duckdb

    connect = f"__import__('duckdb').connect({path!r}, read_only=True)"
    listing = (
        "SELECT table_schema, table_name, table_type FROM information_schema.tables ORDER BY ALL"
    )
    keys = """SELECT constraint_text FROM duckdb_constraints()
              WHERE schema_name = ? AND table_name = ? AND constraint_type LIKE '%KEY'"""
    contents = Contents("duckdb", [])
    try:
        database = run(connect)
    except duckdb.IOException as error:
        if "lock" in str(error):
            raise Unreadable("a program has it open for writing; close that connection") from None
        raise
    with database:
        (catalog,) = database.execute("SELECT current_database()").fetchone()
        for schema, own, kind in database.execute(listing).fetchall():
            parts = [own] if schema == "main" else [schema, own]
            name = ".".join(parts)
            source = ".".join(map(_quoted, [catalog, *parts] if schema == catalog else parts))
            try:
                table = _table(database, connect, name, source)
            except duckdb.Error as error:
                contents.notes.append(f"{name!r} cannot be read: {str(error).splitlines()[0]}")
                continue
            table.notes += ["This is a view."] * (kind == "VIEW")
            table.notes += [key for (key,) in database.execute(keys, [schema, own]).fetchall()]
            contents.tables.append(table)
    return contents


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _table(database: Any, connect: str, name: str, source: str) -> Table:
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
    table = measure(name, frame, call.format(query, connect), [])
    if is_large:
        table.rows = rows
        table.notes.append("The table is large. To save memory, filter or aggregate in the query.")
        set_nulls(table, [rows - each for each in values], masked=not is_sqlite)
    return table

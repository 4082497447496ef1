"""CSV and its relatives, fixed-width text, and any table that comes as rows of text."""

import csv
import os
import re

from . import dialects, large_csv, layout, readings
from .cells import Row, is_figure
from .recipe import DROP_EMPTY_ROWS, Code, Recipe, gather, run
from .table import Contents, Table, Unreadable, quote
from .text_files import TextFile

LAYOUT_ROWS = 2000


def read(text: TextFile) -> Contents:
    is_named_table = re.search(r"\.[ct]sv(\.\w+)?$", text.path, re.IGNORECASE) is not None
    options = dialects.sniff(text.head, is_named_table, text.notes)
    if options is None:
        start = "; ".join(quote(line) for line in text.head.strip().splitlines()[:5])
        return Contents("text", [], [f"No table was found. The text starts: {start}."])
    # Inside an open quotation, one more line joins the last value instead of making a row.
    if text.is_small and '"' in text.head and "colspecs" not in options:
        *_, last = dialects.rows(f"{text.head}\nend", options)
        if last != ["end"]:
            options["quoting"] = csv.QUOTE_NONE
            text.notes.append("Ambiguous: a quotation mark is never closed, so all are kept.")
    grid = list(dialects.rows(text.head, options))
    if re.match(r'"?sep=."?[\r\n]', text.head):
        grid[0] = [""]
    if grid[-1] == ["\x1a"]:  # DOS's end of file
        grid[-1] = [""]
    if text.is_small and text.head[-1] not in "\r\n" and _ends_short(grid):
        text.notes.append("Ambiguous: the last line lacks values, so the file may be cut short.")
    function = "read_fwf" if "colspecs" in options else "read_csv"
    source = Recipe(function, text.path, text.options | options)
    name = os.path.basename(text.path)
    # R quotes all text, so there a bare NA is no value.
    is_quoted = re.match(r'("[^"]*"[,;\t ])+"[^"]*"\r?\n', text.head)
    nulls = {"NA"} if is_quoted and '"NA"' not in text.head else set()
    if not text.is_small:
        del grid[max(min(len(grid) - 1, LAYOUT_ROWS), 1) :]
    tables = _tables(name, source, grid, nulls, text.is_small)
    if not tables:
        raise Unreadable("it holds only separators; export it again")
    kind = "tsv" if options.get("sep") == "\t" else "csv"
    return Contents("fixed-width" if "colspecs" in options else kind, tables)


def _ends_short(grid: list[Row]) -> bool:
    *above, last = grid[-20:]
    is_record = len(last) > 1 or any(map(is_figure, last))
    return is_record and len(above) > 1 and all(len(row) > len(last) for row in above)


def from_frame(name: str, frame: str) -> list[Table]:
    """The tables in a DataFrame of text with no header, given as source. It is read as CSV."""
    text = f"{frame}.to_csv(header=False, index=False)"
    source = Recipe("read_csv", Code(f"__import__('io').StringIO({text})"))
    return _tables(name, source, list(dialects.rows(run(text), {})), set(), is_whole=True)


def _tables(
    name: str, source: Recipe, grid: list[Row], nulls: set[str], is_whole: bool
) -> list[Table]:
    tables = []
    found = layout.find_tables([[cell.strip() for cell in row] for row in grid], is_whole)
    for number, each in enumerate(found, 1):
        if is_whole:
            recipe, columns, rows = source.select(each, grid), gather(each, grid), len(each.body)
        else:
            recipe, columns, rows = large_csv.scan(source, each, grid)
        decided = readings.decide(columns, str(recipe.options.get("sep", ",")), nulls)
        _set_types(recipe, decided, rows)
        title = f"{name} ({number})" if len(found) > 1 else name
        table = recipe.table(title, decided, None if is_whole else rows)
        tables.append(source.explain(table, each, grid, is_whole))
    return tables


def _set_types(recipe: Recipe, decided: list[readings.Reading], rows: int) -> None:
    """Leaves to read_csv's own options what they can do, and converts the rest from text."""
    marked = [each for each in decided if each.style and each.style.marks and each.style.is_plain]
    decimal = marked[0].decimal if marked else "."
    if decimal != ".":
        recipe.options["decimal"] = decimal
    as_text = []
    for reading in decided:
        column, style = reading.column, reading.style
        if style and style.is_plain and (reading.decimal == decimal or not style.marks):
            for mark in style.marks - {decimal}:
                recipe.options["thousands"] = mark
            is_whole = column.texts == rows and not style.floating and decimal not in style.marks
            was_made_float = is_whole and DROP_EMPTY_ROWS in recipe.steps
            reading.convert = "COLUMN.astype('int64')" if was_made_float else None
        elif reading.kind == "typed" or (reading.kind == "boolean" and not column.padded):
            reading.convert = None
        elif reading.kind != "text" or reading.must_stay_text:
            as_text.append(column.name)
    if as_text:
        recipe.options["dtype"] = dict.fromkeys(as_text, Code("str"))
    recipe.set_nulls(decided)

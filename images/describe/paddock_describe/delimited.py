"""CSV and its relatives, fixed-width text, and any table that comes as rows of text."""

import csv
import os
import re

from . import dialects, large_csv, layout, readings
from .cells import Row, is_figure
from .evidence import Evidence
from .recipe import Code, Recipe, extend_to_whole_file, gather, notes_of, run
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
    nulls = (
        {"NA"}
        if re.match(r'("[^"]*"[,;\t ])+"[^"]*"\r?\n', text.head) and '"NA"' not in text.head
        else set()
    )
    if text.is_small:
        tables = _describe_small(name, source, grid, nulls)
    else:
        tables = _describe_large(
            name, source, grid[: max(min(len(grid) - 1, LAYOUT_ROWS), 1)], nulls
        )
    if not tables:
        raise Unreadable("it holds only separators; export it again")
    kind = (
        "fixed-width" if "colspecs" in options else "tsv" if options.get("sep") == "\t" else "csv"
    )
    return Contents(kind, tables)


def _ends_short(grid: list[Row]) -> bool:
    *above, last = grid[-20:]
    is_record = len(last) > 1 or any(map(is_figure, last))
    return is_record and len(above) > 1 and all(len(row) > len(last) for row in above)


def from_frame(name: str, frame: str) -> list[Table]:
    """The tables in a DataFrame of text with no header, given as source. It is read as CSV."""
    text = f"{frame}.to_csv(header=False, index=False)"
    source = Recipe("read_csv", Code(f"__import__('io').StringIO({text})"))
    return _describe_small(name, source, list(dialects.rows(run(text), {})), set())


def _stripped(grid: list[Row]) -> list[Row]:
    return [[cell.strip() for cell in row] for row in grid]


def _describe_small(name: str, source: Recipe, grid: list[Row], nulls: set[str]) -> list[Table]:
    tables = []
    found = layout.find_tables(_stripped(grid))
    for number, each in enumerate(found, 1):
        recipe = source.select(each, grid)
        decided = _set_types(recipe, gather(each, grid), len(each.body), nulls)
        title = f"{name} ({number})" if len(found) > 1 else name
        tables.append(source.explain(recipe.table(title, notes_of(decided)), each, grid))
    return tables


def _describe_large(name: str, source: Recipe, grid: list[Row], nulls: set[str]) -> list[Table]:
    for found in layout.find_tables(_stripped(grid), is_whole=False):
        recipe, whole = large_csv.scan(source, found, grid)
        decided = _set_types(recipe, whole.columns, whole.rows, nulls)
        table = recipe.table(name, whole.notes + notes_of(decided), nrows=min(whole.rows, 1000))
        source.explain(table, found, grid, is_whole=False)
        extend_to_whole_file(table, whole.rows, whole.columns, decided)
        return [table]
    return []


def _set_types(
    recipe: Recipe, columns: list[Evidence], rows: int, nulls: set[str]
) -> list[readings.Reading]:
    """Leaves to read_csv's own options what they can do, and converts the rest from text."""
    decided = readings.decide(columns, str(recipe.options.get("sep", ",")), nulls)
    marked = [each for each in decided if each.style and each.style.marks and each.style.is_plain]
    decimal = marked[0].decimal if marked else "."
    if decimal != ".":
        recipe.options["decimal"] = decimal
    as_text = []
    for column, reading in zip(columns, decided, strict=True):
        style = reading.style
        if style and style.is_plain and (reading.decimal == decimal or not style.marks):
            for mark in style.marks - {decimal}:
                recipe.options["thousands"] = mark
            is_whole = column.texts == rows and not style.floating and decimal not in style.marks
            if is_whole and recipe.drops_empty_rows:  # they made it float
                recipe.conversions[column.name] = "COLUMN.astype('int64')"
        elif reading.kind != "typed" and (reading.kind != "boolean" or column.padded):
            if reading.convert:
                recipe.conversions[column.name] = reading.convert
            if reading.kind != "text" or reading.must_stay_text:
                as_text.append(column.name)
    if as_text:
        recipe.options["dtype"] = dict.fromkeys(as_text, Code("str"))
    recipe.set_nulls(columns, decided)
    return decided

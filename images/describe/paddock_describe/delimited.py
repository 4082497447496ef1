"""CSV, TSV and their relatives."""

import csv
import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from . import large_csv, layout, readings
from .evidence import Evidence
from .layout import Layout, Row
from .recipe import Code, Recipe, extend_to_whole_file, gather, notes_of
from .table import Contents, Table, Unreadable, count, quote
from .text_files import TextFile

SPACES = r"\s+"
SEPARATORS = ["\t", ";", "|", ",", SPACES]  # the rarer in ordinary text, the earlier
SNIFFED_ROWS = 300

csv.field_size_limit(2**31 - 1)


def read(text: TextFile) -> Contents:
    is_named_table = re.search(r"\.[ct]sv(\.\w+)?$", text.path, re.IGNORECASE) is not None
    if re.match(r"\s*<(!doctype|html|\?xml|table)", text.head, re.IGNORECASE):
        raise Unreadable("it holds HTML or XML; open it in a cell with pd.read_html or pd.read_xml")
    separator = _find_separator(text.head, is_named_table)
    if separator is None and not is_named_table:
        start = "; ".join(quote(line) for line in text.head.strip().splitlines()[:5])
        return Contents("text", [], [f"No table was found. The text starts: {start}."])
    separator = separator or next(s for s in ",;\t\x1f" if s not in text.head or s == "\x1f")
    options = dict(text.options)
    if separator != ",":
        options["sep"] = separator
    spaced = text.head[:10_000].count(f"{separator} ") > 0.8 * text.head[:10_000].count(separator)
    if spaced:
        options["skipinitialspace"] = True
    if _has_stray_quote(text, separator):
        options["quoting"] = csv.QUOTE_NONE
        text.notes.append("Ambiguous: a quotation mark is never closed, so all are read as text.")
    grid = list(_rows(text.head, separator, spaced, "quoting" not in options))
    if not text.is_small:
        del grid[max(min(len(grid) - 1, 2000), 1) :]
    if re.fullmatch(r"sep=.?", separator.join(grid[0]).strip()):
        grid[0] = [""]
    found = layout.find_tables([[cell.strip() for cell in row] for row in grid], text.is_small)
    if not found:
        raise Unreadable("it holds only separators; export it again")
    tables = []
    for number, each in enumerate(found, 1):
        name = os.path.basename(text.path) + (f" ({number})" if len(found) > 1 else "")
        recipe = Recipe("read_csv", text.path, dict(options))
        recipe.select(each, grid)
        describe = _describe_small if text.is_small else _describe_large
        tables.append(describe(name, recipe, each, grid))
    return Contents("tsv" if separator == "\t" else "csv", tables)


def _rows(text: str, separator: str, spaced: bool = True, quoted: bool = True) -> Iterator[Row]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == SPACES:
        lines, separator, spaced = (line.strip().replace("\t", " ") for line in lines), " ", True
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    for row in csv.reader(lines, delimiter=separator, skipinitialspace=spaced, quoting=quoting):
        yield [] if len(row) == 1 and not row[0].strip() else row


def _has_stray_quote(text: TextFile, separator: str) -> bool:
    if not text.is_small or '"' not in text.head:
        return False
    # Inside an open quotation, one more line joins the last value instead of making a row.
    *_, last = _rows(f"{text.head}\nend", separator)
    return last != ["end"]


def _find_separator(text: str, is_named_table: bool) -> str | None:
    if declared := re.match(r"sep=(.)[\r\n]", text):
        return declared[1]
    lines = text[:100_000].split()
    are_numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    if len(lines) > 1 and are_numbers and not re.search("[,;|]", lines[0]) and "\t" not in text:
        return ";"  # one column, perhaps with decimal commas
    scores: dict[str, tuple[float, bool]] = {}
    for separator in SEPARATORS:
        widths = [len(row) for row in itertools.islice(_rows(text, separator), SNIFFED_ROWS) if row]
        if usual := Counter(width for width in widths if width > 1).most_common(1):
            width, rows = usual[0]
            share = rows / len(widths)
            if separator == SPACES and (is_named_table or share < 0.95 or rows < 3 or scores):
                continue
            is_split = sum(width > 1 for width in widths) / len(widths)
            if share >= 0.7 or (
                is_named_table and (widths[0] > 1 or (is_split > 0.4 and width > 2))
            ):
                scores[separator] = (round(share, 2), width > 2)
            elif is_named_table and is_split >= 0.5:
                scores[separator] = (share / 2, False)
    return max(scores, key=scores.__getitem__, default=None)


def _describe_small(name: str, recipe: Recipe, found: Layout, grid: list[Row]) -> Table:
    decided = _set_types(recipe, gather(found, grid), len(found.body))
    return recipe.table(name, found.notes + notes_of(decided))


def _describe_large(name: str, recipe: Recipe, found: Layout, grid: list[Row]) -> Table:
    recipe.options.pop("nrows", None)
    whole = large_csv.scan(recipe, found, grid)
    if whole.has_footer:
        recipe.options["nrows"] = whole.rows
    if whole.empty_rows:
        recipe.drop_empty_rows()
    if whole.long_lines:
        recipe.options["on_bad_lines"] = "skip"
        whole.notes.append(
            f"Ambiguous: skipped {count(len(whole.long_lines), 'line')} with more values than the "
            f"header has names, first line {whole.long_lines[0]}. A value may hold a separator."
        )
    decided = _set_types(recipe, whole.columns, whole.rows - whole.empty_rows)
    notes = found.notes + whole.notes + notes_of(decided)
    table = recipe.table(name, notes, nrows=min(whole.rows, 1000))
    extend_to_whole_file(table, whole.rows - whole.empty_rows, whole.columns, decided)
    return table


def _set_types(recipe: Recipe, columns: list[Evidence], rows: int) -> list[readings.Reading]:
    """Leaves to read_csv's own options what they can do, and converts the rest from text."""
    decided = readings.decide(columns, continental=recipe.options.get("sep") == ";")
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
            if is_whole and recipe.steps:  # the empty rows that are dropped made it float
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

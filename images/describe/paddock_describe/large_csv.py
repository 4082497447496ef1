"""Looks at every value of a CSV file that is too large to hold."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import summaries
from .cells import Row, is_figure
from .evidence import Evidence
from .layout import Layout, doubt_about_rows
from .recipe import DROP_EMPTY_ROWS, Code, Recipe, run
from .table import count

CHUNK_VALUES = 1_000_000
CHUNK_BYTES = 4 << 20
FOOTER_ROWS = 50
ARROW_OPTIONS = {"sep", "skiprows", "encoding", "header", "names"}


@dataclass
class Scan:
    columns: list[Evidence]
    rows: int = 0  # without the footer and the empty ones
    empty_rows: int = 0
    has_footer: bool = False
    notes: list[str] = field(default_factory=list)

    def add(self, chunk: Any) -> None:
        has_value = pa.repeat(False, chunk.num_rows)
        for column, values in zip(self.columns, chunk.columns, strict=True):
            texts = values.combine_chunks().fill_null("")
            column.add_texts(texts)
            has_value = pc.or_(has_value, pc.not_equal(texts, ""))
        self.rows += has_value.true_count
        self.empty_rows += has_value.false_count


def scan(source: Recipe, layout: Layout, head: list[Row]) -> tuple[Recipe, list[Evidence], int]:
    """The table's recipe, columns and row count. `layout` gains notes, and any later columns."""
    width = max(len(head[n]) for n in [*layout.body, layout.header] if n is not None)
    while True:
        layout.columns = {
            n: layout.columns.get(n, f"column_{n + 1}")
            for n in range(max(width, max(layout.columns) + 1))
        }
        recipe = source.select(layout, head, is_whole=False)
        found, longest = _scan_with_either(recipe, layout, head)
        if longest <= width:
            break
        width = longest
        layout.notes.append(
            f"Ambiguous: some rows have {longest} values, more than the header has names. They are "
            "kept, in numbered columns. A value may hold an unquoted separator."
        )
    if found.has_footer:
        recipe.options["nrows"] = found.rows + found.empty_rows
    if found.empty_rows:
        found.notes.append(f"Skipped {count(found.empty_rows, 'empty row')}.")
        if DROP_EMPTY_ROWS not in recipe.steps:
            recipe.steps.append(DROP_EMPTY_ROWS)
    layout.notes += found.notes
    return recipe, found.columns, found.rows


def _scan_with_either(recipe: Recipe, layout: Layout, head: list[Row]) -> tuple[Scan, int]:
    """Arrow parses several times as fast as pandas, but only files whose rows are all alike."""
    skipped = recipe.options.get("skiprows", 0)
    if layout.body and set(recipe.options) <= ARROW_OPTIONS and isinstance(skipped, int):
        with contextlib.suppress(pa.ArrowInvalid):
            return _scan(lambda: _arrow_chunks(recipe, layout, head), layout), 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = _scan(lambda: _pandas_chunks(recipe, len(layout.columns)), layout)
    widths = re.findall(r"fields, saw (\d+)", " ".join(str(each.message) for each in caught))
    return found, max(map(int, widths), default=0)


def _scan(read: Callable[[], Iterator[Any]], layout: Layout) -> Scan:
    found = Scan([Evidence(name) for name in layout.columns.values()])
    chunks = read()
    held = next(chunks)  # until it is known not to be the last, which may end in a footer
    for chunk in chunks:
        if chunk.num_rows < FOOTER_ROWS:
            held = pa.concat_tables([held, chunk])
        else:
            found.add(held)
            held = chunk
    tail = held.slice(max(held.num_rows - FOOTER_ROWS, 0))
    found.add(held.slice(0, held.num_rows - tail.num_rows))
    rows = [[(cell or "").strip() for cell in row.values()] for row in tail.to_pylist()]
    # The sums of all the earlier rows stand in for them, so that a total can be checked.
    total = next(filter(summaries.has_total_label, reversed(rows)), None)
    earlier = _sums(read(), found.rows + found.empty_rows, total) if total else {}
    sums = [earlier.get(n, cell) for n, cell in enumerate(rows[0])] if earlier else []
    grid = [rows[0], sums, *rows[1:]]
    body = [n for n, row in enumerate(grid) if any(row)]
    extras = summaries.find(grid, body)
    while body and body[-1] in extras.skipped:
        found.has_footer, found.notes = True, extras.notes
        body.pop()
    body = [n for n in body if n != 1]
    found.notes += [doubt_about_rows(doubt, at, body, found.rows) for doubt, at in extras.doubts]
    found.add(tail.slice(0, max(body[-1], 1)) if found.has_footer and body else tail)
    return found


def _sums(chunks: Iterator[Any], rows: int, total: Row) -> dict[int, str]:
    sums = {n: 0.0 for n, cell in enumerate(total) if is_figure(cell)}
    marks = {n: "," if re.search(r",\d\d?\D*$", total[n]) else "." for n in sums}
    for chunk in chunks:
        for n, mark in marks.items():
            texts = chunk.column(n)[: max(rows, 0)].to_pandas()
            digits = texts.str.replace(rf"[^-\d{mark}]", "", regex=True)
            sums[n] += pd.to_numeric(digits.str.replace(",", "."), errors="coerce").sum()
        rows -= chunk.num_rows
    return {n: f"{value:.4f}".replace(".", marks[n]) for n, value in sums.items()}


def _pandas_chunks(recipe: Recipe, width: int) -> Iterator[Any]:
    size = max(CHUNK_VALUES // width, FOOTER_ROWS)
    call = replace(recipe, steps=[]).expression(
        dtype=Code("str"), na_filter=False, on_bad_lines="warn", chunksize=size
    )
    with run(call) as reader:
        for frame in reader:
            yield pa.Table.from_pandas(frame, preserve_index=False)


def _arrow_chunks(recipe: Recipe, layout: Layout, head: list[Row]) -> Iterator[Any]:
    names, first = list(layout.columns.values()), layout.body[0]
    separator = str(recipe.options.get("sep", ","))
    if len(separator) > 1:
        raise pa.ArrowInvalid("Arrow takes no pattern as its separator")
    source = pyarrow.csv.ReadOptions(
        column_names=names,
        skip_rows=first,
        block_size=CHUNK_BYTES,
        encoding=str(recipe.options.get("encoding", "utf8")),
        use_threads=False,
    )
    with pyarrow.csv.open_csv(
        recipe.argument,
        source,
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ) as reader:
        for number, batch in enumerate(reader):
            if number == 0 and [values[0].as_py() for values in batch.columns] != head[first]:
                raise pa.ArrowInvalid("Arrow counts the lines above the table differently")
            yield pa.Table.from_batches([batch])

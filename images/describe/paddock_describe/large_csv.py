"""Looks at every value of a CSV file that is too large to hold."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .evidence import Evidence
from .layout import Layout, Row, footer_length
from .recipe import Code, Recipe, run

CHUNK_VALUES = 1_000_000
CHUNK_BYTES = 4 << 20
FOOTER_ROWS = 50
ARROW_OPTIONS = {"sep", "skiprows", "encoding", "header", "names"}


@dataclass
class Scan:
    columns: list[Evidence]
    rows: int = 0  # with the empty ones, without the footer
    empty_rows: int = 0
    has_footer: bool = False
    long_lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, chunk: Any) -> None:
        has_value = pa.repeat(False, chunk.num_rows)
        for column, values in zip(self.columns, chunk.columns, strict=True):
            texts = values.combine_chunks().fill_null("")
            column.add_texts(texts)
            has_value = pc.or_(has_value, pc.not_equal(texts, ""))
        self.rows += chunk.num_rows
        self.empty_rows += has_value.false_count


def scan(recipe: Recipe, layout: Layout, head: list[Row]) -> Scan:
    """Arrow parses several times as fast as pandas, but only files whose rows are all alike."""
    skipped = recipe.options.get("skiprows", 0)
    if layout.body and set(recipe.options) <= ARROW_OPTIONS and isinstance(skipped, int):
        with contextlib.suppress(pa.ArrowInvalid):
            return _scan(_arrow_chunks(recipe, layout, head), layout)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = _scan(_pandas_chunks(recipe, len(layout.columns)), layout)
    for warning in caught:
        found.long_lines += re.findall(r"Skipping line (\d+)", str(warning.message))
    return found


def _scan(chunks: Iterator[Any], layout: Layout) -> Scan:
    found = Scan([Evidence(name) for name in layout.columns.values()])
    held = next(chunks)  # until it is known not to be the last, which may end in a footer
    for chunk in chunks:
        if chunk.num_rows < FOOTER_ROWS:
            held = pa.concat_tables([held, chunk])
        else:
            found.add(held)
            held = chunk
    tail = held.slice(max(held.num_rows - FOOTER_ROWS, 0)).to_pylist()
    rows = [[(cell or "").strip() for cell in row.values()] for row in tail]
    footer = footer_length(rows, found.notes)
    found.has_footer = footer > 0
    found.add(held.slice(0, held.num_rows - footer))
    return found


def _pandas_chunks(recipe: Recipe, width: int) -> Iterator[Any]:
    size = max(CHUNK_VALUES // width, FOOTER_ROWS)
    call = recipe.call(dtype=Code("str"), na_filter=False, on_bad_lines="warn", chunksize=size)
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

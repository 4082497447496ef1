"""Builds the one pandas expression that reads a table, and runs it."""

import itertools
import keyword
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .cells import Row
from .evidence import PANDAS_NULLS, Evidence
from .layout import Layout
from .readings import Reading
from .table import Table, count, measure, set_counts, shorten

MAX_SKIPPED_RUNS = 40
DROP_EMPTY_ROWS = ".dropna(how='all').reset_index(drop=True)"
TOP_CELLS = 30


class Code(str):
    """An option's value that is source text."""

    def __repr__(self) -> str:
        return str(self)


@dataclass
class Recipe:
    function: str
    argument: object
    options: dict[str, object] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)

    def expression(self, **overrides: object) -> str:
        options = (f", {name}={value!r}" for name, value in (self.options | overrides).items())
        return f"pd.{self.function}({self.argument!r}{''.join(options)}){''.join(self.steps)}"

    def select(self, layout: Layout, grid: list[Row], is_whole: bool = True) -> "Recipe":
        """A copy, with options that pick a table's rows and columns out of the unstripped grid."""
        recipe = Recipe(self.function, self.argument, dict(self.options))
        names = list(layout.columns.values())
        width = max([max(layout.columns) + 1, *(len(grid[n]) for n in layout.body)])
        header, is_sheet = layout.header, self.function == "read_excel"
        keeps_header = header is not None and grid[header] == names and width == len(names)
        wanted = {*layout.body, *([header] if keeps_header and header is not None else [])}
        # The others miscount `nrows` among skipped rows, so they skip a footer by number.
        last = max(wanted) if wanted and self.function == "read_csv" else len(grid) - 1

        def is_in_the_way(n: int) -> bool:
            return n not in wanted and bool(grid[n] or is_sheet)

        first = min(wanted, default=len(grid))
        skipped = [n for n in range(last + 1) if n < first or is_in_the_way(n)]
        empty = {n for n in skipped if n > first and not any(grid[n])}
        if len(_runs(skipped)) > MAX_SKIPPED_RUNS and empty:
            skipped = [n for n in skipped if n not in empty]
            wanted |= empty
            recipe.steps.append(DROP_EMPTY_ROWS)
        if skipped:
            is_top = skipped[-1] == len(skipped) - 1
            recipe.options["skiprows"] = len(skipped) if is_top else row_list(skipped)
        if not keeps_header:
            recipe.options |= {"header": None, "names": names}
            if width != len(names) and is_sheet:
                recipe.options["usecols"] = list(layout.columns)
            elif width != len(names):  # read_csv's `usecols` fails on short rows
                spare = {n: f"(empty {n + 1})" for n in range(width) if n not in layout.columns}
                recipe.options["names"] = [(layout.columns | spare)[n] for n in range(width)]
                recipe.steps.insert(0, f".drop(columns={list(spare.values())})")
        if is_whole and any(is_in_the_way(n) for n in range(last + 1, len(grid))):
            recipe.options["nrows"] = len(wanted) - keeps_header
        return recipe

    def explain(self, table: Table, layout: Layout, grid: list[Row], is_whole: bool) -> Table:
        """Adds the layout's notes to its table. This is the recipe that it was selected from."""
        doubts = [
            f"Ambiguous: {doubt}: `{self.select(other, grid, is_whole).expression()}`."
            for doubt, other in layout.doubts
            if other.columns
        ]
        if is_whole and table.rows != len(layout.body):
            doubts.append(
                f"Ambiguous: the file seems to have {count(len(layout.body), 'row')}, but the call "
                f"gives {table.rows:,}. Look for stray quotation marks or line ends."
            )
        table.notes[:0] = doubts + layout.notes
        table.top_rows = [
            [*map(shorten, row[:TOP_CELLS]), *["…"] * (len(row) > TOP_CELLS)]
            for row in layout.top_rows
        ]
        return table

    def set_nulls(self, readings: list[Reading]) -> None:
        """For readers that take `na_values`."""
        nulls = {read.column.name: {*read.null_words} - PANDAS_NULLS for read in readings}
        if any(PANDAS_NULLS & {*read.column.null_words} - {*read.null_words} for read in readings):
            self.options["keep_default_na"] = False
            nulls = {read.column.name: {"", *read.null_words} for read in readings}
        if listed := {name: sorted(words) for name, words in nulls.items() if words}:
            self.options["na_values"] = listed

    def table(self, name: str, readings: list[Reading], rows: int | None = None) -> Table:
        """Given the `rows` of a large file, it reads only the first, and corrects their types."""
        conversions = {read.column.name: read.convert for read in readings if read.convert}
        assignment = _assignment(conversions)
        first = self.expression() if rows is None else self.expression(nrows=min(rows, 1000))
        notes = [note for reading in readings for note in reading.notes]
        table = measure(name, run(first + assignment), self.expression() + assignment, notes)
        if rows is not None:
            _extend_to_whole_file(table, rows, readings)
        return table


def _assignment(conversions: dict[str, str]) -> str:
    functions = {
        name: Code(f"lambda d: {convert.replace('COLUMN', f'd[{name!r}]')}")
        for name, convert in conversions.items()
    }
    if "self" in functions:  # the name of assign()'s own first parameter
        return f".pipe(lambda d: d.apply(lambda c: {functions!r}.get(c.name, lambda _: c)(d)))"
    if not all(n.isascii() and n.isidentifier() and not keyword.iskeyword(n) for n in functions):
        return f".assign(**{functions!r})"
    listed = ", ".join(f"{name}={code}" for name, code in functions.items())
    return f".assign({listed})" if listed else ""


def run(expression: str, **names: object) -> Any:
    """Whatever an expression holds of the file went through repr(), so it is never code."""
    return eval(expression, {"pd": pd, **names})


def _runs(numbers: list[int]) -> list[range]:
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    return [range(run[0][1], run[-1][1] + 1) for run in (list(group) for _, group in groups)]


def row_list(rows: list[int]) -> Code:
    runs = _runs(rows)
    parts = (f"*{run!r}" if len(run) > 3 else ", ".join(map(str, run)) for run in runs)
    return Code(f"[{', '.join(parts)}]")


def gather(layout: Layout, grid: list[list[Any]]) -> list[Evidence]:
    return [
        Evidence(name, [grid[n][at] if at < len(grid[n]) else "" for n in layout.body])
        for at, name in layout.columns.items()
    ]


def _extend_to_whole_file(table: Table, rows: int, readings: list[Reading]) -> None:
    nulls = []
    for column, reading in zip(table.columns, readings, strict=True):
        found, style = reading.column, reading.style
        kept = sum(n for word, n in found.null_words.items() if word not in reading.null_words)
        nulls.append(rows - found.texts - found.typed.total() - kept)
        fractions = style and (style.floating or reading.decimal in style.marks)
        if column.type == "int64" and (fractions or found.has_floats):
            column.type = "float64"
        column.type = {"boolean": "bool", "text": "str"}.get(reading.kind, column.type)
    set_counts(table, rows, nulls)
    table.notes.append(
        "The file is large. To save memory, give the pd.read_ function a chunksize, and apply the "
        "rest of the call to each chunk."
    )

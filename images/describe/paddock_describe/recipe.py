"""Builds the one pandas expression that reads a table, and runs it."""

import keyword
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .cells import Row
from .evidence import PANDAS_NULLS, Evidence
from .layout import Layout
from .readings import Reading
from .table import Table, count, measure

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
    conversions: dict[str, str] = field(default_factory=dict)

    def call(self, **overrides: object) -> str:
        options = (f", {name}={value!r}" for name, value in (self.options | overrides).items())
        return f"pd.{self.function}({self.argument!r}{''.join(options)})"

    def expression(self, **overrides: object) -> str:
        return self.call(**overrides) + "".join(self.steps) + self._assignment()

    def _assignment(self) -> str:
        if not self.conversions:
            return ""
        functions = {
            name: Code(f"lambda d: {convert.replace('COLUMN', f'd[{name!r}]')}")
            for name, convert in self.conversions.items()
        }
        if "self" in functions:  # the name of assign()'s own first parameter
            return f".pipe(lambda d: d.apply(lambda c: {functions!r}.get(c.name, lambda _: c)(d)))"
        if all(n.isascii() and n.isidentifier() and not keyword.iskeyword(n) for n in functions):
            return f".assign({', '.join(f'{name}={code}' for name, code in functions.items())})"
        return f".assign(**{functions!r})"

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
            recipe.options["skiprows"] = (
                len(skipped) if skipped[-1] == len(skipped) - 1 else row_list(skipped)
            )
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

    @property
    def drops_empty_rows(self) -> bool:
        return DROP_EMPTY_ROWS in self.steps

    def explain(
        self, table: Table, layout: Layout, grid: list[Row], is_whole: bool = True
    ) -> Table:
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
            [cell if len(cell) <= 60 else f"{cell[:60]}…" for cell in row[:TOP_CELLS]]
            + ["…"] * (len(row) > TOP_CELLS)
            for row in layout.top_rows
        ]
        return table

    def set_nulls(self, columns: list[Evidence], readings: list[Reading]) -> None:
        """For readers that take `na_values`."""
        pairs = list(zip(columns, readings, strict=True))
        if any(PANDAS_NULLS & {*column.null_words} - {*read.null_words} for column, read in pairs):
            self.options["keep_default_na"] = False
            nulls = {column.name: sorted({"", *read.null_words}) for column, read in pairs}
        else:
            nulls = {
                column.name: sorted({*read.null_words} - PANDAS_NULLS) for column, read in pairs
            }
        if nulls := {name: words for name, words in nulls.items() if words}:
            self.options["na_values"] = nulls

    def table(self, name: str, notes: list[str], **overrides: object) -> Table:
        return measure(name, run(self.expression(**overrides)), self.expression(), notes)


def run(expression: str, **names: object) -> Any:
    """Whatever an expression holds of the file went through repr(), so it is never code."""
    return eval(expression, {"pd": pd, **names})


def _runs(numbers: list[int]) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        if runs and runs[-1].stop == number:
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs


def row_list(rows: list[int]) -> Code:
    runs = _runs(rows)
    parts = (f"*{run!r}" if len(run) > 3 else ", ".join(map(str, run)) for run in runs)
    return Code(f"[{', '.join(parts)}]")


def gather(layout: Layout, grid: list[list[Any]]) -> list[Evidence]:
    columns = []
    for at, name in layout.columns.items():
        column = Evidence(name)
        column.add([grid[n][at] if at < len(grid[n]) else "" for n in layout.body])
        columns.append(column)
    return columns


def notes_of(readings: list[Reading]) -> list[str]:
    return [note for reading in readings for note in reading.notes]


def extend_to_whole_file(
    table: Table, rows: int, columns: list[Evidence], readings: list[Reading]
) -> None:
    """Corrects a table that was measured on the first rows only."""
    table.rows = rows
    for column, found, reading in zip(table.columns, columns, readings, strict=True):
        kept = sum(n for word, n in found.null_words.items() if word not in reading.null_words)
        column.nulls = rows - found.texts - found.typed.total() - kept
        style = reading.style
        fractions = style and (style.floating or reading.decimal in style.marks)
        if column.type == "int64" and (column.nulls or fractions or found.has_floats):
            column.type = "float64"
        elif reading.kind == "boolean":
            column.type = "object" if column.nulls else "bool"
        elif reading.kind == "text":
            column.type = "str"
    table.notes.append(
        "The file is large. To save memory, give the pd.read_ function a chunksize, and apply the "
        "rest of the call to each chunk."
    )

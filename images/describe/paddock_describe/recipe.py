"""Builds the one pandas expression that reads a table, and runs it."""

import keyword
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .evidence import PANDAS_NULLS, Evidence
from .layout import Layout, Row
from .readings import Reading
from .table import Table, measure

MAX_SKIPPED_RUNS = 40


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

    def select(self, layout: Layout, grid: list[Row]) -> None:
        """Adds the options that pick a table's rows and columns out of the unstripped grid."""
        names = list(layout.columns.values())
        width = max(len(grid[n]) for n in [*layout.body, layout.header] if n is not None)
        header, is_sheet = layout.header, self.function == "read_excel"
        keeps_header = header is not None and grid[header] == names and width == len(names)
        wanted = {*layout.body, *([header] if keeps_header and header is not None else [])}
        # read_excel miscounts `nrows` among skipped rows, so there a footer is skipped by number.
        last = max(wanted) if wanted and not is_sheet else len(grid) - 1

        def is_in_the_way(n: int) -> bool:
            return n not in wanted and bool(grid[n] or is_sheet)

        first = min(wanted, default=len(grid))
        skipped = [n for n in range(last + 1) if n < first or is_in_the_way(n)]
        if len(_runs(skipped)) > MAX_SKIPPED_RUNS:
            empty = {n for n in skipped if n > first and not any(grid[n])}
            skipped = [n for n in skipped if n not in empty]
            wanted |= empty
            self.drop_empty_rows()
        if skipped:
            self.options["skiprows"] = _row_list(skipped)
        if not keeps_header:
            self.options |= {"header": None, "names": names}
            if width != len(names):
                self.options["usecols"] = list(layout.columns)
        if any(is_in_the_way(n) for n in range(last + 1, len(grid))):
            self.options["nrows"] = len(wanted) - keeps_header

    def drop_empty_rows(self) -> None:
        self.steps = [".dropna(how='all').reset_index(drop=True)"]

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


def run(expression: str) -> Any:
    """Whatever an expression holds of the file went through repr(), so it is never code."""
    return eval(expression, {"pd": pd})


def _runs(numbers: list[int]) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        if runs and runs[-1].stop == number:
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs


def _row_list(rows: list[int]) -> object:
    runs = _runs(rows)
    if runs == [range(len(rows))]:
        return len(rows)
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
        "The file is large. To save memory, read only some columns or a chunk at a time, or query "
        "it with duckdb."
    )

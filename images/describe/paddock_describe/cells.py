"""What a cell's text looks like, for finding a table's edges. Cells are stripped."""

import re
from collections import Counter

from .table import quote

Row = list[str]

NULL_WORD = re.compile(
    r"|[-–—?.]{1,3}|n/?a|n\.a\.|#n/a|<na>|-?nan|nat|null|none|nil|\\n|missing|k\.a\."
    r"|#(div/\d!|ref!|value!|name\?|num!|null!|#+)",
    re.IGNORECASE,
)
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
PERIOD = re.compile(
    rf"(1[89]|20)\d\d([-/ ]?([QHM]\d\d?|{MONTH})|[-/]\d\d(\d\d)?)?"
    r"|\d{4}-\d\d-\d\d([ T]\d[-+\d:.Z ]*([AP]M|UTC)?)?"
    rf"|\d\d?[./]\d\d?[./]\d{{2,4}}|(\d\d?[- ])?{MONTH}[- ](\d\d?, )?\d{{2,4}}|Q\d[- ]\d{{4}}"
)
FIGURE = re.compile(
    r"[-+−(<>]?[$€£¥₹]?\s?[-+]?[.,]?\d[-+\d.,:/'\s)eETZ]*(\s?[%$€£]| [A-Z]{3}| [a-z]{1,2})?"
    rf"|-?inf|(?i:true|false)|{PERIOD.pattern}"
)


def is_null_word(cell: str) -> bool:
    return len(cell) < 10 and NULL_WORD.fullmatch(cell) is not None


def is_figure(cell: str) -> bool:
    """A number, an amount, a date or a truth value."""
    return FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not (is_null_word(cell) or is_figure(cell))


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def places(row: Row) -> list[int]:
    return [n for n, cell in enumerate(row) if cell]


def cell_at(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def figure_columns(rows: list[Row]) -> set[int]:
    """The columns that hold mostly figures."""
    votes: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row):
            if not is_null_word(cell):
                votes[column] += 1 if is_figure(cell) else -1
    return {column for column, vote in votes.items() if vote > 0}


def show(row: Row) -> str:
    return quote(" | ".join(filled(row)))

"""Finds the tables in a grid of text, among titles, units, totals, footnotes and empty rows."""

import math
import re
import statistics
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from .evidence import is_null_word
from .table import count, quote

Row = list[str]

HEADER_SEARCH = 30
LOOK_AHEAD = 8
FIGURE = re.compile(
    r"[-+−(]?[$€£¥₹]?\s?[-+]?[.,]?\d[-+\d.,:/'\s)eETZ]*(\s?(%|[$€£]|[A-Z]{3}|[a-z]{1,2}))?"
    r"|\d{1,2}[ -]\w{3,9}[ -]\d{2,4}"
)
PERIOD = re.compile(r"(19|20)\d\d(\.0)?|\d{4}-\d\d.*|\d\d?[./]\d\d?[./]\d{2,4}")
TOTAL = re.compile(
    r"(grand |sub-? ?)?totals?\b.{0,25}|.{1,30} (sub)?total|sum|summe|gesamt\w*|insgesamt|totale"
    r"|totaal|totalt|suma|razem|итого|всего|合計|合计|总计|総計|小計|小计|합계|총계",
    re.IGNORECASE,
)
FOOTNOTE = re.compile(
    r"[*#†©`]|\(?\d+ rows|(source|note|quelle|generated|exported|end of)s?\b", re.IGNORECASE
)


@dataclass
class Layout:
    """Row and column numbers count from 0. `columns` maps a column's number to its name."""

    header: int | None
    body: list[int]
    columns: dict[int, str]
    notes: list[str] = field(default_factory=list)


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _is_figure(cell: str) -> bool:
    return FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not (is_null_word(cell) or _is_figure(cell))


def _figure_columns(rows: list[Row]) -> set[int]:
    """The columns that hold mostly numbers or dates."""
    votes: Counter[int] = Counter()
    for row in rows:
        for column, cell in enumerate(row):
            if not is_null_word(cell):
                votes[column] += 1 if _is_figure(cell) else -1
    return {column for column, vote in votes.items() if vote > 0}


def _show(row: Row) -> str:
    return quote(" | ".join(filled(row)))


def find_tables(grid: list[Row], is_whole: bool = True) -> list[Layout]:
    """Cells must be stripped. If the grid is only a file's start, it gives one table."""
    tables, start = [], 0
    while any(any(row) for row in grid[start:]):
        header, first = _find_header(grid, start)
        end = _next_table(grid, first) if is_whole else len(grid)
        tables.append(_lay_out(grid, start, header, range(first, end), is_whole))
        start = end
    return tables


def _names_figures(grid: list[Row], at: int) -> bool:
    """Whether a row is all words, with figures beneath some of them."""
    row = grid[at]
    if any(_is_figure(cell) for cell in row):
        return False
    below = _figure_columns(grid[at + 1 : at + 1 + LOOK_AHEAD])
    return any(_is_word(_cell(row, column)) for column in below)


def _find_header(grid: list[Row], start: int) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row that may hold data."""
    used = [n for n in range(start, min(start + 200, len(grid))) if any(grid[n])]
    used = used or [next(n for n in range(start, len(grid)) if any(grid[n]))]
    widths = [len(filled(grid[n])) for n in used]
    usual = statistics.median_high([width for width in widths if width > 1] or [1])
    if 4 * sum(width > 1 for width in widths) < len(widths):
        usual = 1
    wide = [n for n, width in zip(used, widths, strict=True) if width >= max(0.6 * usual, 1)]
    best = None
    for at in wide[:HEADER_SEARCH]:
        if not _names_figures(grid, at):
            if best is not None and len(set(filled(grid[best]))) >= usual and at > best + 6:
                break
        elif best is None or _is_better_header(grid, at, best):
            best = at
    first = wide[0]
    if best is not None and not _starts_table(grid, first, best):
        return best, best + 1
    full = next((n for n in wide[:LOOK_AHEAD] if len(filled(grid[n])) >= usual), first)
    if all(not any(row) or filled(row)[0].startswith("#") for row in grid[first:full]) or (
        not any(grid[full - 1]) and not any(_is_figure(cell) for cell in grid[full])
    ):
        first = full  # past comments or export details
    return (None, first) if _is_data(grid, first) else (first, first + 1)


def _starts_table(grid: list[Row], first: int, header: int) -> bool:
    """Whether the rows above a likely header are themselves a table, and not a preamble."""
    if len(filled(grid[first])) < len(filled(grid[header])) or first == header:
        return False
    if any(not any(row) for row in grid[first:header]):
        return header - first > 7
    return any(_is_figure(cell) for row in grid[first:header] for cell in row)


def _is_better_header(grid: list[Row], at: int, best: int) -> bool:
    names, before = len(set(filled(grid[at]))), len(set(filled(grid[best])))
    between = grid[best + 1 : at]
    has_data = any(len(filled(row)) > 2 and any(map(_is_figure, row)) for row in between)
    if has_data or len(between) > 6:
        return False
    return names > before or (names == before and not any(grid[at - 1]))


def _is_data(grid: list[Row], at: int) -> bool:
    """Whether a first row looks just like the rows beneath it."""
    below = grid[at + 1 : at + 1 + LOOK_AHEAD]
    columns = _figure_columns(below)
    cells = {column: cell for column in columns if (cell := _cell(grid[at], column))}
    if not cells or any(_is_word(cell) for cell in cells.values()):
        return False
    periods_above_amounts = all(PERIOD.fullmatch(cell) for cell in cells.values()) and any(
        not PERIOD.fullmatch(cell) for row in below for n in cells if (cell := _cell(row, n))
    )
    return not periods_above_amounts


def _next_table(grid: list[Row], first: int) -> int:
    """Where a further table starts: after an empty row, with its own header and perhaps a title."""
    for at in range(first + 2, len(grid) - 1):
        if any(grid[at]) and not any(grid[at - 1]):
            header = at + 1 if len(filled(grid[at])) == 1 else at
            is_new = filled(grid[header]) != filled(grid[first - 1])
            if is_new and len(filled(grid[header])) > 1 and _names_figures(grid, header):
                return at
    return len(grid)


def _lay_out(grid: list[Row], start: int, header: int | None, rows: range, whole: bool) -> Layout:
    notes = []
    above = [row for row in grid[start : rows.start if header is None else header] if any(row)]
    if above:
        shown = "; ".join(map(_show, above[:4]))
        notes.append(f"Skipped {count(len(above), 'row')} above the table: {shown}.")
    if header is None:
        notes.append(
            f"Ambiguous: the first row, {_show(grid[rows.start])}, looks like data, so it is read "
            "as data and the columns are numbered."
        )
    names = [] if header is None else grid[header]
    body = [n for n in rows if any(grid[n])]
    if len(kept := [n for n in body if grid[n] != names]) < len(body) and len(filled(names)) > 1:
        notes.append(f"Skipped {count(len(body) - len(kept), 'repeat')} of the header.")
        body = kept
    figures = _figure_columns([grid[n] for n in body[:200]])
    if header is not None and len(body) > 1 and _is_units(grid[body[0]], names, figures):
        notes.append(f"Skipped a row of units below the header: {_show(grid[body.pop(0)])}.")
    if whole:
        body = _without_summaries(grid, body, figures, notes)
    groups = grid[header - 1] if header and header > start else []
    return Layout(header, body, _name_columns(names, groups, [grid[n] for n in body], notes), notes)


def _is_units(row: Row, names: Row, figures: set[int]) -> bool:
    words = sum(_is_word(_cell(row, column)) for column in figures)
    if any(_is_figure(cell) or len(cell) > 25 for cell in row):
        return False
    if not words:  # dashes, for "no unit" or as a rule under the header
        return all(re.fullmatch("[-=–: ]+", cell) for cell in filled(row))
    labels = [_cell(row, n) for n, name in enumerate(names) if name and n not in figures]
    return words > 1 or not any(map(_is_word, labels)) or any(c[0] in "([" for c in filled(row))


def footer_length(rows: list[Row], notes: list[str]) -> int:
    """How many of a large file's last rows are totals and footnotes."""
    body = [n for n, row in enumerate(rows) if any(row)]
    end = _strip_footer(rows, body, _figure_columns(rows), notes)
    return len(rows) - (body[end - 1] + 1 if end else 0)


def _without_summaries(
    grid: list[Row], body: list[int], figures: set[int], notes: list[str]
) -> list[int]:
    body = body[: _strip_footer(grid, body, figures, notes)]
    if not body:
        return body
    labels = [n for n, cell in enumerate(grid[body[0]]) if cell and n not in figures]
    totals = {n for n in body if _has_total_label(grid[n])}
    certain = {n for n in totals if _lacks_details(grid[n], grid[body[0]], labels)}
    for rows, verdict in ((certain, "Skipped {}"), (totals - certain, "Ambiguous: kept {}")):
        if rows:
            what = verdict.format(count(len(rows), "row"))
            first = min(rows)
            notes.append(
                f"{what} named like a subtotal, first row {first + 1}: {_show(grid[first])}."
            )
    return [n for n in body if n not in certain]


def _has_total_label(row: Row) -> bool:
    label = next(filter(None, row), "")
    return len(label) < 40 and TOTAL.fullmatch(label.rstrip(":")) is not None


def _lacks_details(row: Row, usual: Row, labels: list[int]) -> bool:
    """Whether a row leaves out what data rows have, as a company named Total would not."""
    words = sum(map(_is_word, row))
    return (
        len(filled(row)) < len(filled(usual))
        and words == 1
        and (len(labels) > 1 or not any(_cell(row, n) for n in labels))
    )


def _strip_footer(grid: list[Row], body: list[int], figures: set[int], notes: list[str]) -> int:
    """The length of the body without its totals and footnotes."""
    end = len(body)
    if end < 2:
        return end
    usual = statistics.median_high(len(filled(grid[n])) for n in body[:200])
    short = end
    while short > 1 and len(filled(grid[body[short - 1]])) <= (2 if usual > 4 else 1):
        short -= 1
    for at in range(max(short, end - 20), end):
        row = grid[body[at]]
        follows_end = not any(grid[body[at] - 1]) or _has_total_label(grid[body[at - 1]])
        is_misplaced = any(_is_word(_cell(row, column)) for column in figures)
        is_apart = usual > 1 and _is_word(filled(row)[0]) and (follows_end or is_misplaced)
        if is_apart or (FOOTNOTE.match(filled(row)[0]) and (usual > 1 or row[0] == "```")):
            notes.append(f"Skipped {count(end - at, 'row')} below the table, from {_show(row)}.")
            end = at
            break
    while end > 1 and _is_total(grid, body[:end], figures):
        end -= 1
        notes.append(f"Skipped a totals row: {_show(grid[body[end]])}.")
    return end


def _is_total(grid: list[Row], body: list[int], figures: set[int]) -> bool:
    row = grid[body[-1]]
    words = [cell for cell in row if _is_word(cell)]
    if len(words) > 1 or not figures:
        return False
    if words:
        if words[0].lower().startswith("total ") and len(filled(row)) >= len(filled(grid[body[0]])):
            return _adds_up(grid, body, figures)  # perhaps a name, such as "Total Recall"
        return _has_total_label(words)
    has_labels = all(any(map(_is_word, grid[n])) for n in body[:-1][:20])
    return has_labels and len(body) > 3 and _adds_up(grid, body, figures)


def _adds_up(grid: list[Row], body: list[int], figures: set[int]) -> bool:
    for column in figures:
        try:
            *parts, last = (float(_cell(grid[n], column) or 0) for n in body)
        except ValueError:
            continue
        if last and math.isclose(sum(parts), last, abs_tol=0.011):
            return True
    return False


def _name_columns(names: Row, groups: Row, rows: list[Row], notes: list[str]) -> dict[int, str]:
    used = {n for row in [names, *rows] for n, cell in enumerate(row) if cell}
    repeated = {name for name, times in Counter(filled(names)).items() if times > 1}
    columns: dict[int, str] = {}
    group = ""
    for n in sorted(used):
        name = unicodedata.normalize("NFC", " ".join(_cell(names, n).replace("\0", "").split()))
        if len(filled(groups)) > 1:
            group = _cell(groups, n) or group
            if (repeated and name) or (not name and _cell(groups, n)):
                name = f"{group} {name}".strip()
        first = name = name or f"column_{n + 1}"
        copies = 0
        while name in columns.values():
            copies += 1
            name = f"{first}.{copies}"
        if copies:
            notes.append(f"The name {first!r} is repeated; column {n + 1} is called {name!r}.")
        columns[n] = name
    last_named = max((n for n, name in enumerate(names) if name), default=math.inf)
    if long := [
        row for row in rows if len(row) > last_named + 1 and any(row[int(last_named) + 1 :])
    ]:
        notes.append(
            f"Ambiguous: {count(len(long), 'row')} with more values than the header has names, "
            f"such as {_show(long[0])}. A value may hold an unquoted separator."
        )
    return columns

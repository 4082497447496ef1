"""Finds the tables in a grid of text: where each lies, and which rows and columns are its data."""

import itertools
from dataclasses import dataclass, field

from pandas.io.common import dedup_names

from . import headers, summaries
from .cells import Row, cell_at, figure_columns, filled, is_figure, is_word, places, show
from .table import count

HEADER_SEARCH = 200
TOP_ROWS = 8
MAX_LAST_EMPTY = 5  # more are a spreadsheet's leftovers


@dataclass
class Layout:
    """Row and column numbers count from 0. `columns` maps a column's number to its name."""

    header: int | None  # the header's last row
    body: list[int]
    columns: dict[int, str]
    notes: list[str] = field(default_factory=list)
    doubts: list[tuple[str, "Layout"]] = field(default_factory=list)  # with the other reading
    top_rows: list[Row] = field(default_factory=list)


def find_tables(grid: list[Row], is_whole: bool = True) -> list[Layout]:
    """Cells must be stripped. If the grid is only a file's start, it gives one table."""
    runs = itertools.groupby(range(len(grid)), lambda n: any(grid[n]))
    blocks = [list(rows) for is_filled, rows in runs if is_filled]
    tables: list[Layout] = []
    above: list[int] = []  # rows that are no table, before the one being gathered
    rows: list[int] = []
    unsure: list[int] = []
    for block in blocks:
        verdict = _starts_table(grid, rows, block) if rows else False
        if verdict and not _is_table([grid[n] for n in rows]):
            above, rows, unsure = above + rows, [], []
        elif verdict and is_whole:
            titles = []
            while (
                len(rows) > 2 and not any(grid[rows[-1] - 1]) and len(filled(grid[rows[-1]])) == 1
            ):
                titles.append(rows.pop())
            tables.append(_lay_out(grid, above, rows, unsure, is_whole))
            above, rows, unsure = titles[::-1], [], []
        elif verdict is not False:
            unsure.append(block[0])
        rows += block
    return [*tables, _lay_out(grid, above, rows, unsure, is_whole)] if rows else []


def _is_table(rows: list[Row]) -> bool:
    """As against titles and export details."""
    wide = [row for row in rows[:HEADER_SEARCH] if len(filled(row)) > 1 and row[0][:1] != "#"]
    if len(wide) < 2:
        return len(rows) > 3 and bool(figure_columns(rows)) and not wide
    if 2 * len(wide) < len(rows[:HEADER_SEARCH]) and not figure_columns(wide):
        return False
    if sum(len(filled(row)) > 2 for row in wide) > 1:
        return True
    is_named = not any(map(is_figure, wide[0])) and not filled(wide[0])[0].endswith(":")
    has_figures = all(any(map(is_figure, row)) for row in wide[1:])
    return is_named and len(wide) > (2 if has_figures else 12)


def _starts_table(grid: list[Row], rows: list[int], block: list[int]) -> bool | None:
    """Whether the block that follows an empty row has a header of its own. None if in doubt."""
    lines = [grid[n] for n in block[:30]]
    titles = next((n for n, row in enumerate(lines) if len(filled(row)) > 1), len(lines))
    if len(lines) - titles < 2:
        return False
    names, *body = lines[titles:]
    before = [grid[n] for n in rows[-30:]]
    if any(names == grid[n] for n in rows[:5]):
        # Like tables stay apart if each has a title, which says what its rows are about.
        return bool(titles) and grid[rows[0]] != names
    figures = figure_columns(body)
    header = headers.find(lines)
    seen = {pair for row in before[1:] + body[2:] for pair in enumerate(row)}
    is_new = not any(is_word(cell) and (n, cell) in seen for n, cell in enumerate(names))
    reach = {n for row in before for n in places(row)}
    is_other_length = all(len(row) != len(before[-1]) for row in lines[titles:])
    is_other_shape = is_other_length or not reach.issuperset(places(names))
    if not header.rows or (any(map(is_figure, names)) and not (titles or is_other_shape)):
        return False
    if is_other_shape:
        return True
    words = sum(is_word(cell_at(names, n)) for n in figures)
    if not figures:
        return bool(figure_columns(before)) and (bool(titles) or None)
    if words < len(figures) and not any(map(is_figure, names)):
        return False
    has_header = not any(map(is_figure, grid[rows[0]])) and len(rows) > 1
    # One or two words among numbers may be values, such as "absent".
    is_plainly_names = words > 2 or words == len(filled(names)) or names[0] == grid[rows[0]][0]
    if titles or not has_header or (is_new and (is_plainly_names or block[0] - rows[-1] > 2)):
        return True
    return None if is_new else False


def _lay_out(
    grid: list[Row], above: list[int], rows: list[int], unsure: list[int], is_whole: bool
) -> Layout:
    header = headers.find([grid[n] for n in rows[:HEADER_SEARCH]])
    found = _under(header, grid, rows)
    notes = found.notes
    if skipped := above + rows[: header.rows[0] if header.rows else header.end]:
        shown = "; ".join(show(grid[n]) for n in skipped[:8])
        notes.append(f"Skipped {count(len(skipped), 'row')} above the table: {shown}.")
    if len(header.rows) > 1:
        notes.append(f"The header has {len(header.rows)} rows, which are joined into the names.")
    notes += header.notes
    if header.other:
        found.doubts.append((f"{header.doubt}. Otherwise", _under(header.other, grid, rows)))
    if header.other or len(header.rows) > 1 or len(skipped) > 1:
        found.top_rows = grid[(above + rows)[0] :][: min(len(skipped), 12) + TOP_ROWS]
    names = [grid[rows[n]] for n in header.rows if len(filled(grid[rows[n]])) > 1]
    if repeats := {n for n in found.body if grid[n] in names}:
        notes.append(f"Skipped {count(len(repeats), 'repeat')} of the header.")
        found.body = [n for n in found.body if n not in repeats]
    if is_whole:
        extras = summaries.find(grid, found.body)
        found.body = [n for n in found.body if n not in extras.skipped]
        found.columns = {  # a footnote may have been all that an unnamed column held
            at: name
            for at, name in found.columns.items()
            if name != f"column_{at + 1}"
            or not extras.skipped
            or any(cell_at(grid[n], at) for n in found.body)
        }
        _settle_empty_rows(found, grid, is_plain=not (skipped or extras.skipped or repeats))
        notes += extras.notes
        notes += [doubt_about_rows(doubt, at, found.body) for doubt, at in extras.doubts]
    for n in [n for n in unsure if n in found.body[1:]][:3]:
        other = _under(headers.Header([0], 1), grid, rows[rows.index(n) :])
        found.doubts.append((f"{show(grid[n])} is read as data, but may head another table", other))
    _check_columns(found, grid)
    return found


def doubt_about_rows(doubt: str, rows: list[int], body: list[int], first: int = 0) -> str:
    wanted = set(rows)
    at = [place for place, n in enumerate(body, first) if n in wanted]
    some = " the first 50" * (len(at) > 50)
    return (
        f"Ambiguous: {doubt}. All are kept. Without{some or ' them'}: `df.drop(index={at[:50]})`."
    )


def _under(header: headers.Header, grid: list[Row], rows: list[int]) -> Layout:
    body = rows[header.end :]
    names = headers.join([grid[rows[n]] for n in header.rows])
    found = Layout(rows[header.rows[-1]] if header.rows else None, body, {})
    firsts = [grid[n][0] for n in body]
    is_shifted = names and body and all(len(grid[n]) == len(names) + 1 for n in body)
    if is_shifted and len(set(firsts)) == len(body) and any(grid[n][-1] for n in body):
        names.insert(0, "")
        found.notes.append("The header leaves out the first column, as R does for row names.")
    if names[:1] == ["#"] and body and all(len(grid[n]) == len(names) - 1 for n in body):
        del names[0]  # a header written as a comment
    used = {n for row in [names, *(grid[n] for n in body)] for n, cell in enumerate(row) if cell}
    given = {n: cell_at(names, n).replace("\0", "") or f"column_{n + 1}" for n in sorted(used)}
    found.columns = dict(zip(given, dedup_names(list(given.values()), False), strict=True))
    found.notes += [
        f"The name {given[n]!r} is repeated; column {n + 1} is called {name!r}."
        for n, name in found.columns.items()
        if name != given[n]
    ]
    return found


def _settle_empty_rows(found: Layout, grid: list[Row], is_plain: bool) -> None:
    """A row of empty cells is a record if any of its values could be missing, and else a spacer."""
    last = found.body[-1] if found.body else found.header or 0
    start = found.body[0] if found.header is None else found.header + 1
    rest = grid[last + 1 :]
    end = len(grid) if len(rest) <= MAX_LAST_EMPTY and not any(map(any, rest)) else last
    empty = [n for n in range(start, end) if grid[n] and not any(grid[n])]
    if not empty:
        return
    gaps = (any(not cell_at(grid[n], c) for n in found.body) for c in found.columns)
    if is_plain and (len(found.columns) == 1 or not found.body or all(gaps)):
        found.body = sorted(found.body + empty)
        found.notes.append(f"Kept {count(len(empty), 'row')} in which every value is missing.")
    else:
        found.notes.append(f"Skipped {count(len(empty), 'empty row')}.")


def _check_columns(found: Layout, grid: list[Row]) -> None:
    at, names = list(found.columns), list(found.columns.values())
    named = [place for place, n in enumerate(at) if names[place] != f"column_{n + 1}"]
    if not named:
        return
    if long := [grid[n] for n in found.body if any(grid[n][at[named[-1]] + 1 :])]:
        found.notes.append(
            f"Ambiguous: {count(len(long), 'row')} with more values than the header has names, "
            f"such as {show(long[0])}. They are kept, in numbered columns. A value may hold an "
            f"unquoted separator; see `df[df.iloc[:, {named[-1] + 1}:].notna().any(axis=1)]`."
        )
    for place in range(2, len(at) - 1):
        if at[place] > at[place - 1] + 1 and found.body:
            last = places(grid[found.body[-1]]) or [0]
            is_ragged = last[-1] < at[place] or last[0] >= at[place]
            is_text = at[place] not in figure_columns([grid[n] for n in found.body[:20]])
            if is_ragged or is_text or names[place].startswith(names[0]):
                found.notes.append(
                    f"Ambiguous: an empty column comes before {names[place]!r}, so these may be "
                    "tables side by side. For the first: "
                    f"`df.iloc[:, :{place}].dropna(how='all')`."
                )
                return

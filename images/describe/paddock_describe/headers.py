"""Finds a table's header. It is the first row, unless the rows themselves show otherwise."""

import itertools
import re
import statistics
import unicodedata
from dataclasses import dataclass, field

from .cells import PERIOD, Row, cell_at, figure_columns, filled, is_figure, is_word, places, show

MAX_HEADER_ROWS = 5
UNIT = re.compile(
    r"[(\[].*[)\]]|in .{1,20}|[%‰$€£¥]\w{0,3}|(°|deg ?)[CF]?|[CFK]|\w{1,5}/\w{1,5}[23²³]?"
    r"|[kMmµuncdhG]?([gmlLsVAWJN]|Wh|Pa|Hz)[23²³]?|h|min|sec|pp[mb]|pcs|days|years|units?|percent"
    r"|EUR|USD|GBP|CHF|JPY"
)
UNITS_LABEL = re.compile(r"(?i)unit[sé]?|einheit|unidad|[(\[].*")
BAND = re.compile(r"\d{1,3} ?[-–] ?\d{1,3}|\d+\+|[<>]\d+")  # as of ages
VALUE = re.compile(r"\w@\w+\.|://|^[A-Z]+-?\d{3}|^\d{3}\S*\d\d$")  # an address or a code
RULE = re.compile(r"[-=–+: ]+")


@dataclass
class Header:
    """`rows` count among the rows given, and the data starts at `end`."""

    rows: list[int]
    end: int
    notes: list[str] = field(default_factory=list)
    doubt: str | None = None
    other: "Header | None" = None  # the reading that the doubt is about


def find(rows: list[Row]) -> Header:
    """`rows` are a table's first, with no empty ones."""
    top = _past_titles(rows)
    body = rows[top + 1 :]
    figures = figure_columns(body[len(body) // 2 :]) | figure_columns(body)
    if listed := _past_details(rows, top, figures):
        return listed
    first, headless, plain = rows[top], Header([], top), Header([top], top + 1)
    if _is_data(first, body, figures):
        if top and places(rows[top - 1])[0] > 0 and len(rows[top - 1]) == len(first):
            return Header([top - 1], top)  # most columns have no name
        headless.doubt = f"the first row, {show(first)}, looks like data, so it is read as data"
        headless.other = plain
        return headless
    header = plain
    while header.rows[0] and _is_heading(rows[header.rows[0] - 1], rows[header.rows[0]]):
        header.rows.insert(0, header.rows[0] - 1)
    while header.end < len(rows) - 1 and len(header.rows) < MAX_HEADER_ROWS:
        if not _extend(header, rows, figures):
            break
    if later := _past_remarks(rows, header, figures):
        return later
    if header.doubt:
        return header
    if header.end == top + 1 and _resembles_data(first, body, figures):
        header.doubt = f"the first row, {show(first)}, is read as the header, but may be data"
        header.other = headless
    elif above := [n for n in range(header.rows[0]) if _may_be_header(rows, n, header.rows[0])]:
        header.doubt = f"{show(rows[above[0]])} is skipped as a title, but may be the header"
        header.other = Header(above[:1], above[0] + 1)
    return header


def _past_titles(rows: list[Row]) -> int:
    widths = [len(filled(row)) for row in rows]
    if 4 * sum(width > 1 for width in widths[len(rows) // 2 :]) < len(rows) / 2:
        return 0
    usual = statistics.median_high(width for width in widths[len(rows) // 2 :] if width > 1)
    has_comments = not all(row[0].startswith("#") for row in rows[len(rows) // 2 :])
    for n, (row, below) in enumerate(itertools.pairwise(rows)):
        cells, at = filled(row), places(row)
        is_above_names = not any(map(is_figure, below)) and len(filled(below)) > 1
        if has_comments and re.match("#.|//", row[0]):
            is_remark = is_above_names and row[0].count(" ") > 1
            if is_remark or len(row) != len(below) or re.match("#[# ]|#$", below[0]):
                continue
        if len(cells) == 1:
            is_series_name = at == places(below)[1:] and not row[0]
            is_title = not is_series_name or (is_above_names and bool(figure_columns(rows)))
        elif len(cells) == 2:
            is_detail = cells[0].endswith(":") and not cells[1].endswith(":")
            is_title = is_detail or usual > 4 or (is_above_names and at[-1] < usual - 1)
        else:
            is_merged = len(set(cells)) == 1 and is_word(row[0])
            is_title = is_merged or len(cells) < usual / 2
        if not (is_title or (is_above_names and _overhangs(row, rows[n + 1 :]))):
            return n
    return len(rows) - 1 if widths[-1] > widths[0] else 0


def _overhangs(row: Row, below: list[Row]) -> bool:
    """Whether a row has other fields than all below it, which start with a header of their own."""
    figures = figure_columns(below[1:])
    names_figures = bool(figures) and all(is_word(cell_at(below[0], n)) for n in figures)
    return names_figures and all(len(row) != len(each) for each in below[:20])


def _past_details(rows: list[Row], top: int, figures: set[int]) -> Header | None:
    """Lines of key and value, above a series whose first column is dates or numbers."""
    left = places(rows[top])[0]
    end = next((n for n in range(top, len(rows)) if not is_word(cell_at(rows[n], left))), top)
    later = rows[end:]
    if end - top < (3 if len(filled(rows[top])) == 2 == len(filled(rows[end])) else 4):
        return None
    if len(figures) < 2 or len(later) < 2 or left not in figures:
        return None
    if sum(is_figure(cell_at(row, n)) for row in rows[top:end] for n in figures) > (end - top) / 2:
        return None
    is_named = all(is_word(cell_at(rows[end - 1], n)) for n in figures)
    doubt = f"the {end - top} rows from {show(rows[top])} are read as details above the data"
    return Header([end - 1] if is_named else [], end, [], doubt, Header([top], top + 1))


def _past_remarks(rows: list[Row], header: Header, figures: set[int]) -> Header | None:
    """Scattered words, then a fuller row of names right above the first figures."""
    has_figures = (any(is_figure(cell_at(row, n)) for n in figures) for row in rows[header.end :])
    at = next(itertools.compress(itertools.count(header.end - 1), has_figures), 0)
    names = filled(rows[at])
    if at < header.end or not all(map(is_word, names)) or len(set(names)) < len(names):
        return None
    if any(len(filled(row)) >= len(names) for row in rows[header.rows[0] : at]):
        return None
    doubt = f"{show(rows[at])} is read as the header, and not {show(rows[header.rows[0]])}"
    return Header([at], at + 1, [], doubt, Header(header.rows, header.end))


def _are_labels(cells: list[str], below: list[list[str]]) -> bool:
    """Whether figures are years, dates, bands or a count, such as 1 2 3, unlike those below."""

    def is_series(cells: list[str]) -> bool:
        if not all(re.fullmatch(r"\d{1,6}", cell) for cell in cells):
            return False
        steps = {int(b) - int(a) for a, b in itertools.pairwise(cells)}
        return steps == {1} if len(cells) < 4 else len(steps) == 1 and min(steps) > 0

    if all(map(PERIOD.fullmatch, cells)):
        others = [cell for row in below for cell in row if cell]
        are_years = all(map(str.isdigit, cells))
        alike = [c for c in others if PERIOD.fullmatch(c) and (c.isdigit() or not are_years)]
        return 2 * len(alike) < len(others)
    if all(map(BAND.fullmatch, cells)):
        return len(cells) > 1 and not any(BAND.fullmatch(cell) for row in below for cell in row)
    counts = is_series(cells) and (len(cells) > 2 or cells[0] == "0")
    return counts and 2 * sum(map(is_series, below)) < max(len(below), 1)


def _has_labels(row: Row, body: list[Row], figures: set[int]) -> bool:
    at = [n for n in sorted(figures) if is_figure(cell_at(row, n))]
    below = [[cell_at(each, n) for n in at] for each in body[:20]]
    if filled(row) == ["0"]:
        return False
    return bool(at) and _are_labels([row[n] for n in at], below)


def _is_data(row: Row, body: list[Row], figures: set[int]) -> bool:
    if not body:
        return any(map(is_figure, row))
    cells = [cell_at(row, n) for n in figures]
    if any(map(is_word, cells)) or not any(map(is_figure, cells)):
        return False
    has_corner = not row[0] and all(row[1:]) and all(each[0] for each in body)
    counts = filled(row) == [str(n) for n in range(max(len(filled(row)), 2))]
    return not (has_corner or counts or _has_labels(row, body, figures))


def _resembles_data(row: Row, body: list[Row], figures: set[int]) -> bool:
    numbers = {n for n in figures if is_figure(cell_at(row, n))}
    if numbers and 3 * len(numbers) >= len(figures) and row[0]:
        return not _has_labels(row, body, figures) or _may_be_luck(row, body, sorted(numbers))
    if any(is_word(cell_at(row, n)) for n in figures):
        return False
    seen = {pair for each in body if each != row for pair in enumerate(each) if is_word(pair[1])}
    return not seen.isdisjoint(enumerate(row)) or any(map(VALUE.search, row))


def _may_be_luck(row: Row, body: list[Row], at: list[int]) -> bool:
    """A record may hold a year or 1 2 3. A long run, above values of another size, is none."""
    labels, below = [row[n] for n in at], [cell_at(each, n) for each in body[:20] for n in at]
    if not all(map(str.isdigit, labels)):
        return False
    sizes = set(map(len, labels))
    is_alike = 2 * sum(cell.isdigit() and len(cell) in sizes for cell in below) >= len(below)
    if not all(map(PERIOD.fullmatch, labels)):
        return is_alike or len(labels) < 5 or not any(map(is_word, row))
    years = sorted(set(labels))
    return labels not in (years, years[::-1]) or len(labels) < 2 + is_alike


def _may_be_header(rows: list[Row], n: int, header: int) -> bool:
    """A skipped row that reaches across the table, or one name above rows that could be data."""
    if len(set(filled(rows[n]))) > 2:
        return not rows[n][0].startswith(("#", "//"))
    return n == header - 1 and len(rows[n]) == len(rows[header]) == 2 and not figure_columns(rows)


def _extend(header: Header, rows: list[Row], figures: set[int]) -> bool:
    """Takes the next row into the header, if there is evidence that it belongs there."""
    row, body = rows[header.end], rows[header.end + 1 :]
    above = [rows[n] for n in header.rows]
    names = join(above, spread=False)
    words = {n: row[n] for n in figures if is_word(cell_at(row, n))}
    # Words where the data has figures, and which the data never uses.
    is_wordy = (
        bool(words)
        and not any(is_figure(cell_at(row, n)) for n in figures)
        and not any(cell_at(each, n) == word for each in body for n, word in words.items())
    )
    # It lacks what tells one record from another.
    left = min(places(each)[0] for each in body)
    is_unlabelled = cell_at(row, left) in ("", "-", cell_at(above[-1], left)) and (
        2 * sum(bool(cell_at(each, left)) for each in body) > len(body)
    )
    fills_gaps = any(n > places(names)[0] and not cell_at(names, n) for n in places(row))
    has_groups = fills_gaps or any(a == b != "" for a, b in itertools.pairwise(above[-1]))
    is_mostly_words = is_wordy and 2 * len(words) > len(figures)
    is_parts = has_groups and _subdivides(row, body, figures)
    is_text = fills_gaps and not figures and not any(map(is_figure, row))
    are_units = is_wordy and not fills_gaps and all(map(UNIT.fullmatch, words.values()))
    # Beside a record's name, A and F are grades.
    is_no_record = left in figures or UNITS_LABEL.fullmatch(cell_at(row, left))
    if all(map(RULE.fullmatch, filled(row))) and max(map(len, row)) > 2:
        header.notes.append("Skipped a rule below the header.")
    elif are_units and (is_unlabelled or (is_no_record and len(words) == len(figures) > 1)):
        header.notes.append(f"Skipped a row of units below the header: {show(row)}.")
    elif (
        (has_groups and is_mostly_words)
        or (is_unlabelled and (is_mostly_words or is_parts or is_text))
        or (is_parts and not cell_at(names, left))
        or _names_index(row, above, body, figures)
    ):
        header.rows.append(header.end)
    else:
        if is_mostly_words or is_parts or is_text:
            more = itertools.takewhile(lambda each: not any(map(is_figure, each)), body[:2])
            end = header.end + 1 + len(list(more)) * bool(figures)
            header.doubt = f"{show(row)} is read as data, but may be part of the header"
            header.other = Header([*header.rows, *range(header.end, end)], end)
        return False
    header.end += 1
    return True


def _names_index(row: Row, above: list[Row], body: list[Row], figures: set[int]) -> bool:
    """Below a header of several rows, pandas gives the index's names a row of their own."""
    is_in_corner = places(row)[-1] < places(above[0])[0] and not any(map(is_figure, row))
    is_alone = all(places(each)[-1] > places(row)[-1] for each in body)  # unlike a section's label
    return len(above) > 1 and bool(figures) and is_in_corner and is_alone


def _subdivides(row: Row, body: list[Row], figures: set[int]) -> bool:
    """Whether figures name the parts of groups, as do 2023 2024 2023 2024."""
    cells = [cell for n in sorted(figures) if is_figure(cell := cell_at(row, n))]
    cycle = list(dict.fromkeys(cells))
    repeats = (
        len(cycle) > 1 and len(cells) > len(cycle) and cells == cycle * (len(cells) // len(cycle))
    )
    return _has_labels(row, body, figures) or (repeats and all(map(str.isdigit, cycle)))


def _is_heading(row: Row, names: Row) -> bool:
    """Whether a sparse row names groups of the columns below it, and is not a title."""
    at, left = places(row), places(names)[0]
    if len(row) != len(names) or row[at[0]].endswith(":") or row[0].startswith("#"):
        return False
    if len(set(filled(row))) == 1 and at[0] <= left:
        return False
    repeats = len(set(filled(names))) < len(filled(names))
    return repeats or (len(at) > 1 and at[0] != left)


def join(rows: list[Row], spread: bool = True) -> Row:
    """One name for each column. A group's heading reaches to the next, if `spread`."""
    width = max(map(len, rows), default=0)
    parts: list[list[str]] = [[] for _ in range(width)]
    starts: set[int] = set()
    for level, row in enumerate(rows):
        heading = ""
        for n in range(width):
            has_part = spread and n not in starts and any(cell_at(r, n) for r in rows[level + 1 :])
            heading = cell_at(row, n) or (heading if has_part else "")
            if heading and heading not in parts[n]:
                parts[n].append(heading)
        starts.update(n for n in places(row) if not n or row[n] != row[n - 1])
    return [unicodedata.normalize("NFC", " ".join(" ".join(each).split())) for each in parts]

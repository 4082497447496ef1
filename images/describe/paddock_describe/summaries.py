"""Finds the totals and footnotes among a table's rows. A total must add up."""

import functools
import re
import statistics
from collections import Counter
from dataclasses import dataclass, field

from .cells import Row, cell_at, figure_columns, filled, is_figure, is_word, places, show
from .table import count

TOTAL_WORD = (
    r"(grand |sub-? ?)?totals?|sum|(zwischen|gesamt)?summe|gesamt|insgesamt|totale|totaal|totalt"
    r"|suma|razem|celkem|итого|всего|合計|合计|总计|総計|小計|小计|합계|총계"
)
TOTAL = re.compile(rf"({TOTAL_WORD})(\b.{{0,30}})?|.{{1,30}} (sub)?total:?", re.IGNORECASE)
SUMMARY = re.compile(rf"({TOTAL_WORD}|average|mean|all|overall):?", re.IGNORECASE)
FOOTNOTE = re.compile(
    r"[*#†©]+ |[*†©]\w+ \w|```|[-=_+]{5}|\(?\d+ (rows?|records?)\b|(source|note|quelle)s?( ?:|$)"
    r"|(generated|exported|printed)( on| by| at|:)|end of \w",
    re.IGNORECASE,
)
MAX_FOOTER = 60
TERMS_BEYOND_LUCK = 10  # no record equals the sum of so many


@dataclass
class Summaries:
    """Rows are numbered as in the grid."""

    skipped: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    doubts: list[tuple[str, list[int]]] = field(default_factory=list)  # about rows that are kept


def find(grid: list[Row], body: list[int]) -> Summaries:
    found = Summaries()
    if len(body) > 1:
        figures = figure_columns([grid[n] for n in body[:200]])
        _find_footnotes(found, grid, body, figures)
        _find_totals(found, grid, [n for n in body if n not in found.skipped], figures)
    return found


def _find_footnotes(found: Summaries, grid: list[Row], body: list[int], figures: set[int]) -> None:
    usual = statistics.median_high(
        len(filled(grid[n])) for n in body[: min(200, len(body) // 2 + 1)]
    )
    short = len(body)
    while short > 1 and (
        len(set(filled(row := grid[body[short - 1]]))) <= (2 if usual > 4 else 1)
        or (len(row) < len(grid[body[0]]) and FOOTNOTE.match(row[0]))
    ):
        short -= 1
    for at in range(max(short, len(body) - MAX_FOOTER), len(body)):
        row, column = grid[body[at]], places(grid[body[at]])[0]
        text, above = row[column], [cell_at(grid[n], column) for n in body[:short][-200:]]
        is_marked = FOOTNOTE.match(text) and not any(map(FOOTNOTE.match, above))
        if (usual == 1 and text != "```") or (not is_word(text) and not is_marked):
            continue
        is_apart = not any(grid[body[at] - 1]) or has_total_label(grid[body[at - 1]])
        is_odd = column in figures or len(row) == 1 < len(grid[body[0]])
        is_prose = text.count(" ") > max(1, *(cell.count(" ") for cell in above))
        if has_total_label(row) and any(map(is_figure, row)):
            continue
        if is_marked or is_apart + is_odd + is_prose > 1:
            found.skipped.update(body[at:])
            found.notes.append(
                f"Skipped {count(len(body) - at, 'row')} below the table, from {show(row)}."
            )
            return
        if is_apart or is_odd or (is_prose and text.count(" ") > 4):
            found.doubts.append((f"from {show(row)} on, the rows may be footnotes", body[at:]))
            return


def _label(row: Row) -> str:
    return next((cell for cell in row[:4] if len(cell) < 45 and TOTAL.fullmatch(cell)), "")


def has_total_label(row: Row) -> bool:
    return bool(_label(row))


def _find_totals(found: Summaries, grid: list[Row], body: list[int], figures: set[int]) -> None:
    named = {n: label for n in body if (label := _label(grid[n]))}
    times = Counter(named.values())
    plain = [n for n in body if n not in named]
    if not plain or not figures:
        return
    labels = [c for c in places(grid[plain[0]]) if c not in figures]
    heading, parts = grid[: body[0]][-10:], [grid[n] for n in plain]
    totals: list[int] = []
    kept: list[int] = []
    start = seen = 0
    for n in body:
        if n not in named:
            seen += 1
            continue
        row, label = grid[n], named[n]
        is_sparse = not all(cell_at(row, c) for c in labels)
        # A complete row with a label that recurs is a category, as in Male, Female, Total.
        is_category = not is_sparse and times[label] > 1 and not label.lower().startswith("sub")
        is_category &= len(labels) > 1 or filled(row)[0] != label
        spans = [parts[start:seen], parts] if n in (body[0], body[-1]) else [parts[start:seen]]
        span = next((each for each in spans if _adds_up(row, each, figures, bool(totals))), [])
        is_set_off = is_sparse or not any(grid[n - 1]) or len(span) >= TERMS_BEYOND_LUCK
        if span and not is_category and (is_set_off or _refers_to(label, heading + span)):
            totals.append(n)
        elif span or SUMMARY.fullmatch(label) or is_sparse or n == body[-1]:
            kept.append(n)
        start = seen
    if not named and len(body) > 2 and (verdict := _judge_last(parts, labels, figures)):
        (totals if verdict == "total" else kept).append(body[-1])
    if totals:
        found.skipped.update(totals)
        shown = "; ".join(show(grid[n]) for n in totals[:3])
        found.notes.append(f"Skipped {count(len(totals), 'row')} of totals that add up: {shown}.")
    if kept:
        what = f"{count(len(kept), 'row')} may sum up others, such as {show(grid[kept[0]])}"
        found.doubts.append((what, kept))


def _refers_to(label: str, rows: list[Row]) -> bool:
    """Total North sums up the rows if they mention North. Total Recall may be a film."""
    rest = re.sub(rf"\b({TOTAL_WORD}|all|for|of|g[eé]n[eé]ral)\b", "", label.lower())
    mentioned = re.findall(r"\w+", " ".join(cell for row in rows for cell in row).lower())
    return set(re.findall(r"\w+", rest)) <= set(mentioned)


def _judge_last(rows: list[Row], labels: list[int], figures: set[int]) -> str | None:
    """Whether a last row that is not named so is a "total", or "perhaps" one. All must add up."""
    *parts, last = rows
    amounts = [n for n in figures if cell_at(last, n)]
    if not any(map(is_figure, last)):
        return None
    if not amounts or not all(_adds_up(last, parts, {n}, False) for n in amounts):
        return "perhaps" if SUMMARY.fullmatch(filled(last)[0]) else None
    is_blank = bool(labels) and not any(cell_at(last, n) for n in labels)
    is_blank = is_blank and all(cell_at(row, labels[0]) for row in parts)
    is_beyond_luck = len(parts) > 2 and (len(amounts) > 1 or len(last[amounts[0]]) > 2)
    if is_blank and is_beyond_luck:
        return "total"
    return "perhaps" if is_blank or is_beyond_luck or SUMMARY.fullmatch(filled(last)[0]) else None


@functools.lru_cache(1 << 16)
def _amount(cell: str, decimal: str) -> tuple[float, float] | None:
    """A cell's number, and the step to which it is rounded."""
    if not cell or (cell.isascii() and cell.isdigit()):
        return (float(cell), 1) if cell else None
    digits = re.sub(rf"[^\deE{decimal}]|(?<!\d)[eE]|[eE](?![-+]?\d)", "", cell).replace(",", ".")
    if not is_figure(cell) or re.search(r"\d[-/:]\d", cell):
        return None
    try:
        value = float(cell if re.fullmatch(r"[\d.]+[eE][-+]\d+", cell) else digits)
    except ValueError:
        return None
    is_negative = re.search(r"^\D*[-−(]|-$", cell)
    return -value if is_negative else value, 10.0 ** -len(digits.partition(".")[2])


def _adds_up(row: Row, parts: list[Row], figures: set[int], may_be_one: bool) -> bool:
    """A row may also hold rates or means, so half must be sums, or one too large for luck."""

    def is_sum(column: int, decimal: str) -> bool:
        total, step = _amount(row[column], decimal) or (0, 0)
        terms = [each[0] for part in parts if (each := _amount(cell_at(part, column), decimal))]
        is_row_number = len(terms) > 2 and [*terms, total] == list(range(len(terms) + 1))
        if not total or len(terms) < 2 - may_be_one or is_row_number:
            return False
        rounding = min(len(terms) * step / 2, abs(total) / 1000)
        return abs(sum(terms) - total) <= rounding + abs(total) / 1e12

    def has_marks(column: int) -> bool:
        return any(re.search(r",|\.\d{3}$", cell_at(each, column)) for each in [row, *parts[:50]])

    columns = [n for n in figures if is_figure(cell_at(row, n))]
    sums = [row[n] for n in columns if is_sum(n, ".") or (has_marks(n) and is_sum(n, ","))]
    return bool(sums) and (2 * len(sums) >= len(columns) or max(map(len, sums)) > 2)

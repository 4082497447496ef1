"""Finds how a text file parts its values: by a separator, by spaces, or by position."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .cells import Row, is_figure, is_null_word

SPACES = r"\s+"
SEPARATORS = ["\t", ";", "|", ","]  # the rarer in ordinary text, the earlier
SNIFFED_ROWS = 300
NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
PADDING = re.compile(r"[^.:\s]  +\S")  # unlike the spaces after a sentence

Options = dict[str, Any]  # those of read_csv, or of read_fwf if they have `colspecs`

csv.field_size_limit(2**31 - 1)


def rows(text: str, options: Options, strict: bool = False) -> Iterator[Row]:
    """As pandas parts them, but for a title above fixed columns. A blank line has no cells."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if spans := options.get("colspecs"):
        for line in map(str.rstrip, lines):
            is_cut = any(re.fullmatch(r"\S\S", line[end - 1 : end + 1]) for _, end in spans[:-1])
            cells = [line] if is_cut else [line[start:end] for start, end in spans]
            yield [cell.strip() for cell in cells if line]
        return
    separator = options.get("sep", ",")
    if separator == SPACES:
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(
        lines,
        delimiter=" " if separator == SPACES else separator,
        skipinitialspace=separator == SPACES or "skipinitialspace" in options,
        strict=strict,
        **{key: options[key] for key in ("quoting", "quotechar", "escapechar") if key in options},
    )
    for row in reader:
        yield [] if len(row) == 1 and row[0].isspace() else row


def sniff(text: str, is_named_table: bool, notes: list[str]) -> Options | None:
    """None if the text is no table."""
    if declared := re.match(r'"?sep=(.)"?[\r\n]', text):
        return _quoting(text, declared[1])[0]
    lines = [line for line in text[:200_000].splitlines()[:SNIFFED_ROWS] if line.strip()]
    are_numbers = all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:])
    if lines[1:] and are_numbers and not re.search("[,;|\t]", lines[0]) and "," in text:
        return {"sep": ";"}  # one column, with decimal commas
    scored = [_score(text, separator) for separator in SEPARATORS if separator in text]
    if any(share > 0.6 and _has_plain_header(lines, each) for share, _, each in scored):
        scored = [each for each in scored if "sep" in each[2]]  # so the commas are decimal marks
    share, _, options = max(scored, key=lambda each: each[:2], default=(0, 0, {}))
    is_drawn = options.get("sep") == "|" and share > 0.6  # as a database's console does
    if (share < 1 and not is_drawn) and (
        aligned := _by_rule(lines)
        or _by_position(text, is_named_table)
        or _by_spaces(lines, is_named_table)
    ):
        return aligned
    if share < (0.3 if is_named_table else 0.6):
        if not is_named_table and not (lines[1:] and all(map(is_figure, lines[1:]))):
            return None
        widths = {len(row) for row in rows(text, {})}
        return _quoting(text, "," if widths <= {0, 1} else "\x1f")[0]
    head = list(itertools.islice(rows(text, options), SNIFFED_ROWS))
    is_text = not any(is_figure(cell.strip()) for row in head for cell in row)
    if is_text and not is_named_table and "sep" not in options and not re.search(r",\S", text):
        return None  # sentences
    is_titled = len(head) > 1 and len(head[0]) == 1 < len(head[1])
    if is_titled and is_text and "sep" in options and all(len(row) < 2 for row in rows(text, {})):
        notes.append(
            f"Ambiguous: this is read as one column, as its first line has no {options['sep']!r}. "
            f"If that line is a title, add sep={options['sep']!r}, skiprows=1."
        )
        return {}
    if not _quoting(text, options.get("sep", ","))[1]:
        notes.append(
            "Ambiguous: some quotation marks enclose only a part of a value, and may be lost. To "
            "keep them all, add quoting=3."
        )
    return options


def _quoting(text: str, separator: str) -> tuple[Options, bool]:
    """The plainest options under which every quotation is well formed, and whether any were."""
    plain: Options = {} if separator == "," else {"sep": separator}
    start = text[:10_000]
    is_spaced = start.count(f"{separator} ") > 0.8 * max(start.count(separator), start.count("\n"))
    if is_spaced and f"{separator} " in start.partition("\n")[0]:
        plain["skipinitialspace"] = True
    if '"' not in text:
        return plain | _apostrophes(text), True
    for options in [plain, plain | {"escapechar": "\\"}][: 1 + ('\\"' in text)]:
        try:
            for _ in itertools.islice(rows(text, options, strict=True), 2000):
                pass
            return options, True
        except csv.Error:
            continue
    return plain, False


def _apostrophes(text: str) -> Options:
    """If they quote every name of the header."""
    return {"quotechar": "'"} if re.match(r"'[^'\n]*'([,;|\t ]+'[^'\n]*')+\r?(\n|$)", text) else {}


def _score(text: str, separator: str) -> tuple[float, int, Options]:
    """The share of rows that a separator parts, and parts alike; then what settles a tie."""
    options, is_well_formed = _quoting(text, separator)
    head = itertools.islice(rows(text, options), SNIFFED_ROWS)
    widths = [len(row) for row in head if row and not re.match(r"# |[-+]{4,}$", row[0])] or [1]
    split = [width for width in widths if width > 1]
    if not split:
        return 0, 0, options
    width, alike = Counter(split).most_common(1)[0]
    is_alone = len(split) == 1 and separator != ","
    if len(widths) > 2 and (widths[0] == alike == 1 or is_alone):
        return 0, 0, options
    if split[0] != width:  # no header of this width comes first
        alike -= 1
    share = (alike + len(split)) / (2 * len(widths))
    if widths[0] > 1 or len(split) > 2 < width:
        share = max(share, 0.3)
    return (
        share * (1 if is_well_formed else 0.8),
        (width > 2) - (separator == "," and width > 2 and _in_numbers(text)),
        options,
    )


def _has_plain_header(lines: list[str], options: Options) -> bool:
    """Whether the first line that a separator parts has no comma."""
    return "," not in next((line for line in lines if options.get("sep", ",") in line), ",")


def _in_numbers(text: str) -> bool:
    """Whether every comma could be a decimal mark."""
    return not re.search(r"\D,|,\D", text[:10_000])


def _is_decoration(line: str) -> bool:
    return re.fullmatch(r"[-=+_ ]*|(# |\*\*).*", line) is not None


def _by_spaces(lines: list[str], is_named_table: bool) -> Options | None:
    """Spaces part the values if every row has as many, and they are no sentences or times."""
    text = "\n".join(line for line in lines if not _is_decoration(line))
    options = {"sep": SPACES} | _apostrophes(text)
    first, *body = list(rows(text, options)) or [[]]
    width = len(body[0]) if body else 0
    if width < 2 or any(len(row) != width for row in body) or width - len(first) not in (0, 1):
        return None
    if all(row[0].endswith(":") for row in body):
        return None  # settings
    columns = zip(*body, strict=True)
    numbers = sum(all(NUMBER.fullmatch(c) or is_null_word(c) for c in each) for each in columns)
    if is_named_table:  # it may well be one column
        is_grouped = all(re.fullmatch(r"\d{3}(,\d+)?", cell) for row in body for cell in row[1:])
        is_table = numbers >= max(width - 1, 2) and len(first) > 1 and not is_grouped
    else:
        is_table = numbers > 0 or (len(body) > 2 < width == len(first))
    return options if is_table else None


def _by_rule(lines: list[str]) -> Options | None:
    """Dashes below each name show the columns, unless a value reaches across them."""
    if len(lines) < 3 or not re.fullmatch(r" *--+( +--+)+ *", lines[1]):
        return None
    starts = [run.start() for run in re.finditer("-+", lines[1])][1:]
    table = [line for line in lines if not re.match(r"\(\d+ rows?\b", line)]
    if any(line[start - 1 : start].strip() for line in table for start in starts):
        return None
    return {"colspecs": list(zip([0, *starts], [*starts, None], strict=True))}


def _by_position(text: str, is_named_table: bool) -> Options | None:
    """Columns that every line leaves blank part the values. No character is left out."""
    blocks = [
        [line.rstrip() for line in block.splitlines() if not _is_decoration(line)]
        for block in re.split(r"\n\s*\n", text)
    ]
    lines = [
        line
        for block in blocks
        if 2 * sum(bool(PADDING.search(line)) for line in block) >= len(block)
        for line in block
    ]
    padded = [n for n, line in enumerate(lines) if PADDING.search(line)]
    if len(padded) < max(sum(map(len, blocks)) / 3, 2):
        return None
    is_titled = (
        padded[0] > 1
        or len(lines[0]) < len(lines[1]) - 2
        or len(lines[0].split()) != len(lines[1].split())
    )
    table = lines[padded[0] * is_titled : padded[-1] + 1]
    if len(table) < 3 or any("\t" in line for line in table):
        return None
    shapes = {re.sub(r"\S", "x", line) for line in table}
    mask = "".join(map(max, itertools.zip_longest(*shapes, " ", fillvalue=" ")))
    starts = [0]
    for run in list(re.finditer("x+", mask))[1:]:
        cells = [line[run.start() : run.end()].strip() for line in table[:SNIFFED_ROWS]]
        # One space may lie within a name, so what follows needs a heading and values of its own.
        stands_alone = cells[0] and 2 * sum(map(bool, cells)) > len(cells)
        if mask[run.start() - 2] == " " or stands_alone:
            starts.append(run.start())
    options = {"colspecs": list(zip(starts, [*starts[1:], None], strict=True))}
    cells = [cell for row in rows("\n".join(table[:SNIFFED_ROWS]), options) for cell in row]
    is_ragged = (
        sum(bool(re.search(r"  |\.\d+ -?\d", cell)) for cell in cells)
        > len(table[:SNIFFED_ROWS]) / 2
    )
    if len(starts) < 2 or (is_named_table and any("," in line for line in table[:1])):
        return None
    return None if is_ragged and _by_spaces(table[:SNIFFED_ROWS], False) else options

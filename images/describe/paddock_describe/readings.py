"""Decides how to read each column. A value is never dropped to make a type fit."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from . import dates
from .evidence import PANDAS_NULLS, Evidence
from .number_styles import KNOWN_UNIT, Style, cleaning, style_of
from .table import count, quote

CODE_NAME = re.compile(
    r"(?i)(?<![a-z])(version|release|section|chapter|clause|code|id|icd|wbs)s?"
    r"[\W_]*(no\.?|nr\.?|num(ber)?|\d*)$"
)
MARKERS = PANDAS_NULLS - {"None"}
BIRTH_NAME = re.compile(r"(?i)birth|born|dob|geb|naiss|nacim")


@dataclass
class Habits:
    """What a file's clear columns say about its doubtful ones."""

    decimal: str | None
    day_first: bool | None
    separator: str | None  # None if the file types its own values
    types_numbers: bool  # so digits that it stores as text are meant as text

    @property
    def continental(self) -> bool:
        """Semicolons part the values where the comma is the decimal mark."""
        return self.separator == ";"


@dataclass
class Reading:
    kind: str  # number, date, boolean, text, or typed: as the file gives it
    convert: str | None = None  # an expression of the column, which is written as COLUMN
    null_words: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    must_stay_text: bool = False  # pandas would guess another type
    style: Style | None = None
    decimal: str = "."
    column: Evidence = field(init=False)


def decide(columns: list[Evidence], separator: str | None, nulls: set[str] | None) -> list[Reading]:
    """`nulls` are words known to mean null among text; None if the format has a null of its own."""
    styles = [_style(column) for column in columns]
    decimals = {
        min(style.decimals)
        for style, column in zip(styles, columns, strict=True)
        if style and not style.misfits and len(style.decimals) == 1
        if style.decimals <= style.marks and not _are_lists(column)
    }
    orders = {
        dates.is_day_first(column.dates.formats[0])
        for column in columns
        if column.dates.formats and len(column.dates.formats) == 1
    } - {None}
    habits = Habits(
        decimals.pop() if len(decimals) == 1 else None,
        orders.pop() if len(orders) == 1 else None,
        separator,
        separator is None and (not decimals or any("number" in each.typed for each in columns)),
    )
    decided = [_read(column, style, habits) for column, style in zip(columns, styles, strict=True)]
    shown = {
        word
        for c, read in zip(columns, decided, strict=True)
        if read.kind != "text"
        for word in c.null_words
    }
    for column, reading in zip(columns, decided, strict=True):
        reading.column = column
        if reading.kind != "text":
            reading.null_words = list(column.null_words)
        elif nulls is not None:
            _settle_nulls_in_text(column, reading, nulls | shown)
        if odd := [word for word in reading.null_words if word.strip() not in ("", "NA")]:
            listed = ", ".join(f"{word!r} ({column.null_words[word]:,})" for word in odd[:5])
            reading.notes.append(f"{column}: read as null: {listed}.")
    return decided


def _settle_nulls_in_text(column: Evidence, reading: Reading, known: set[str]) -> None:
    """A word such as NA is null only if the file uses it so elsewhere: it may be Namibia."""
    are_codes = bool(column.shapes) and _has_shape(column, "[A-Z]{2,5}")
    is_country = are_codes and any(len(shape) == 2 for shape in column.shapes)
    kept = []
    for word in column.null_words:
        is_marker = word.strip() in MARKERS or word.strip().lower() in ("\\n", "null")
        is_known = word in known and (is_marker or not column.texts)
        if not word.strip() or word == "#N/A" or (is_known and not (word == "NA" and is_country)):
            reading.null_words.append(word)
        elif is_marker or word in known:
            kept.append(word)
        elif word == "None":
            reading.notes.append(f"{column}: 'None' is kept as a value.")
    if kept:
        reading.notes.append(
            f"Ambiguous: in column {column.name!r}, {kept[0]!r} is kept as a value. If it "
            f"means that one is missing: {_call(column, f'COLUMN.mask(COLUMN.isin({kept!r}))')}."
        )


def _call(column: Evidence, expression: str) -> str:
    return f"`{expression.replace('COLUMN', f'df[{column.name!r}]')}`"


def _in_doubt(column: Evidence, doubt: str, other: str) -> Reading:
    call = _call(column, other)
    note = f"Ambiguous: column {column.name!r} stays as written, since {doubt}: {call}."
    return Reading("text", notes=[note], must_stay_text=True)


def _style(column: Evidence) -> Style | None:
    if column.too_varied or set(column.typed) - {"number"}:
        return None
    style = style_of([shape for shape, _ in column.shapes.most_common()])
    if column.below_one and len(style.decimals) > 1 and len(marks := style.marks & {".", ","}) == 1:
        style.decimals = marks  # no thousands group starts with a 0
    return style


def _read_typed(column: Evidence) -> Reading:
    """A column with no text but null words."""
    kind = next(iter(column.typed), None)
    if len(column.typed) > 1:
        return Reading("text", notes=[f"{column} mixes {_kinds(column)}."])
    if not kind:
        return Reading("text" if any(map(str.strip, column.null_words)) else "typed")
    if kind == "number" and (day := _read_as_day(column, "pd.to_numeric(COLUMN, errors='coerce')")):
        return day
    if kind == "boolean" and any(column.null_words):
        return Reading("boolean", "COLUMN.map({True: True, False: False})")
    function = {"number": "to_numeric", "date": "to_datetime"}.get(kind)
    convert = f"pd.{function}(COLUMN{_coerce(column)})" if function and column.null_words else None
    return Reading("typed", convert, notes=_time_notes(column))


def _read(column: Evidence, style: Style | None, habits: Habits) -> Reading:
    if not column.texts:
        return _read_typed(column)
    spelt = {shape.lower() for shape in column.shapes}
    if spelt <= {"true", "false"} and not column.too_varied and set(column.typed) <= {"boolean"}:
        words = "{'true': True, 'false': False}"
        return Reading("boolean", f"COLUMN.astype('str').str.strip().str.lower().map({words})")
    if column.dates.formats and not column.too_varied and set(column.typed) <= {"date"}:
        return _read_dates(column, column.dates.formats, habits)
    if style and not style.misfits and len(style.units) <= 1 and not _code_note(column):
        if doubt := _why_not_numbers(column, style, habits):
            numbers = _as_numbers(column, style, max(style.decimals))
            return _in_doubt(column, f"{doubt}. As numbers", numbers)
        if habits.types_numbers and not (column.typed or style.marks or style.units):
            numbers = _call(column, _as_numbers(column, style, "."))
            note = f"{column} stores digits as text. As numbers: {numbers}."
            return Reading("text", notes=[note, *_time_notes(column)], must_stay_text=True)
        return _read_numbers(column, style, habits)
    return _read_text(column, style)


def _are_lists(column: Evidence) -> bool:
    """As 1,2 and 2,4 are, when a survey allows several answers."""
    pairs = [value.split(",") for value in column.pairs if re.search(r",\d\d?$", value)]
    if not pairs or any(a == b or "0" in (a[0], b[0]) for a, b in pairs):
        return False
    return all(int(a) < int(b) for a, b in pairs) or set(column.shapes) == {"9", "9,9"}


def _groups(column: Evidence) -> list[list[int]]:
    """The parts of values such as 101,102, if they are of one size, as the items of a list are."""
    groups = [parts for value in column.pairs if len(parts := re.split("[, ]", value)) > 1]
    if not groups or not _has_shape(column, "9+([, ]999)*"):
        return []
    items = sorted(int(part) if part[0] != "0" else 0 for parts in groups for part in parts)
    are_alike = items[0] >= 100 or items[-1] < 2 * items[0]
    return [list(map(int, parts)) for parts in groups if are_alike or CODE_NAME.search(column.name)]


def _why_not_numbers(column: Evidence, style: Style, habits: Habits) -> str | None:
    example = quote(next(iter(column.examples.values())))
    if style.units and (style.bare or column.typed):
        return f"only some values have {min(style.units)!r}, which may change their size"
    are_labels = _has_shape(column, "99?[A-Za-z]|9999s")  # a class 5g, or the 1970s
    if are_labels or not all(map(KNOWN_UNIT.fullmatch, style.units)):
        return f"the {min(style.units)!r} of {example} may not be a unit"
    expects_points = habits.separator in (",", None) or (
        not habits.continental and "9" in column.shapes
    )
    are_ids = (groups := _groups(column)) and (
        len(column.shapes) > 1
        or CODE_NAME.search(column.name)
        or all(each == sorted(each) for each in groups)
    )
    if (are_ids or (_are_lists(column) and expects_points)) and habits.decimal != ",":
        return f"values such as {quote(max(column.pairs, key=len))} may be lists"
    if ended := sorted(value for value in column.pairs if re.fullmatch(r"[1-9]\d*\.[1-9]0", value)):
        twins = [value for value in ended if value[:-1] in column.pairs]
        if twins and (len(column.pairs) == column.texts or CODE_NAME.search(column.name)):
            return f"{twins[0]!r} and {twins[0][:-1]!r} may be different codes"
        parts = [tuple(map(int, re.split("[.,]", value))) for value in column.pairs]
        numbers = [float(value.replace(",", ".")) for value in column.pairs]
        is_outline = len(parts) > 2 and parts == sorted(parts) and numbers != sorted(numbers)
        if is_outline or CODE_NAME.search(column.name):
            return f"{ended[0]!r} may be a code"
    if _has_shape(column, r"9+[eE]9+|\(9+\)|9+-") and not column.typed:
        return f"values such as {example} may be codes"
    is_dotted = style.marks == {"."} and style.decimals == {","}
    is_dotted &= not habits.continental or all(s.count(".") == 3 for s in column.shapes)
    is_spaced = style.marks == {" "} and len(column.shapes) == 1 < column.texts
    if (is_dotted or is_spaced) and not style.units:
        return f"values such as {example} may be codes or addresses"
    return None


def _has_shape(column: Evidence, pattern: str) -> bool:
    return all(re.fullmatch(pattern, shape) for shape in column.shapes)


def _kinds(column: Evidence) -> str:
    kinds = {**column.typed, "text": column.texts}
    return " and ".join(count(number, f"{kind} value") for kind, number in kinds.items() if number)


def _as_numbers(column: Evidence, style: Style, decimal: str) -> str:
    return f"pd.to_numeric(COLUMN{cleaning(style, decimal)}{_coerce(column)})"


def _coerce(column: Evidence) -> str:
    # Every other value is known to convert.
    return ", errors='coerce'" if any(column.null_words) else ""


def _code_note(column: Evidence) -> str | None:
    if column.too_varied or not _has_shape(column, r"[-+]?9+|9[9 ]*(\.9+)?"):
        return None
    if column.zero_led:
        return f"codes with leading zeros, such as {quote(column.zero_led)}"
    for shape, example in column.examples.items():
        # Beside a null, pandas would round it to a float.
        most = 15 if column.null_words or column.typed else 18
        is_phone = shape.startswith("+") and len(shape) > 9
        if is_phone or (shape.count("9") > most and "." not in shape):
            return f"identifiers, such as {quote(example)}"
    return None


def _read_dates(column: Evidence, formats: list[str], habits: Habits) -> Reading:
    strip = r".replace(r'^\s+|\s+$', '', regex=True)" if column.padded else ""
    in_utc = len(column.dates.zones) > 1

    def convert(form: str) -> str:
        options = f"format={form!r}{_coerce(column)}{', utc=True' * in_utc}"
        return f"pd.to_datetime(COLUMN{strip}, {options})"

    form, example = formats[0], quote(next(iter(column.examples.values())))
    notes = [f"{column} mixes time zones, so it is converted to UTC."] * in_utc
    if "%y" in form:
        if column.dates.has_future or BIRTH_NAME.search(column.name):
            doubt = f"{example} gives no century, and may be a code. As dates from 1969 to 2068"
            return _in_doubt(column, doubt, convert(form))
        if re.match("%.[-.]%[dm]", form) and not (column.dates.is_named_so or ":" in form):
            return _in_doubt(column, f"{example} may be a code. As dates", convert(form))
        notes.append(f"{column}: two-digit years are read as 1969 to 2068.")
    orders = {dates.is_day_first(each): each for each in formats}
    if True in orders and False in orders:
        doubt = f"dates such as {example} fit both day first and month first"
        if habits.day_first is not None:
            form = orders[habits.day_first]
            notes.append(f"{column}: {doubt}; they are read like those of another column.")
        elif habits.continental or habits.decimal == "," or "." in form[:3]:
            form = orders[True]
            notes.append(
                f"Ambiguous: in column {column.name!r}, {doubt}. The file's punctuation "
                f"suggests day first. For month first, use format={orders[False]!r}."
            )
        else:
            doubt += f". Day first: {_call(column, convert(orders[True]))}. Month first"
            return _in_doubt(column, doubt, convert(orders[False]))
    return Reading("date", convert(form), notes=notes)


def _as_time(numbering: dates.Numbering, numbers: str) -> str:
    options = "".join(f", {name}={value!r}" for name, value in numbering.options.items())
    return f"pd.to_datetime({numbers}{options})"


def _read_as_day(column: Evidence, numbers: str) -> Reading | None:
    """That every value is a day of the calendar is evidence. Any number could be a Unix time."""
    for numbering in column.dates.numberings:
        if "format" in numbering.options:
            note = f"{column}: every value is a date written as {numbering.name}."
            return Reading("date", _as_time(numbering, numbers), notes=[note])
    return None


def _time_notes(column: Evidence) -> list[str]:
    return [
        f"Ambiguous: column {column.name!r} is left as it is, but its name suggests times, in "
        f"{numbering.name}: {_call(column, _as_time(numbering, 'pd.to_numeric(COLUMN)'))}."
        for numbering in column.dates.numberings[:1]
        if "date" not in column.typed
    ]


def _mark_notes(column: Evidence, decimal: str, habits: Habits) -> list[str]:
    """For a column whose every comma or point could mark either decimals or thousands."""
    example = next((v for v in column.examples.values() if "," in v or "." in v), "")
    mark = "," if "," in example else "."
    if not example or (mark == decimal == "." and not habits.continental):
        return []
    doubt = (
        f"column {column.name!r}, the {mark!r} in {quote(example)} could mark decimals or "
        f"thousands. It is read as {'decimals' if mark == decimal else 'thousands'}"
    )
    if habits.decimal == "," or (habits.decimal and not habits.continental):
        return [f"In {doubt}, as other columns suggest."]
    if habits.separator == "," and any("," not in shape for shape in column.shapes):
        return [f"In {doubt}, as the file's commas and smaller numbers suggest."]
    other = _call(column, "COLUMN * 1000" if mark == decimal else "COLUMN / 1000")
    return [f"Ambiguous: in {doubt}. Otherwise, the values that have it are {other}."]


def _read_numbers(column: Evidence, style: Style, habits: Habits) -> Reading:
    notes = []
    decimal = min(style.decimals)
    if len(style.decimals) > 1:
        decimal = habits.decimal or ("," if habits.continental and "," in style.marks else ".")
        notes += _mark_notes(column, decimal, habits) if style.marks & {".", ","} else []
    if decimal == "." and _groups(column):
        items = _call(column, "COLUMN.map('{:,.0f}'.format, na_action='ignore').str.split(',')")
        notes.append(f"Ambiguous: column {column.name!r} is read as thousands. As lists: {items}.")
    for unit in style.units:
        notes.append(f"{column}: the unit {unit!r} is dropped, and nothing is scaled.")
    if "brackets" in style.oddities:
        notes.append(f"{column}: numbers in brackets are read as negative.")
    convert = _as_numbers(column, style, decimal)
    if not style.units and (time := _read_as_day(column, convert)):
        return time
    notes += [] if style.units else _time_notes(column)
    return Reading("number", convert, notes=notes, style=style, decimal=decimal)


def _read_text(column: Evidence, style: Style | None) -> Reading:
    notes = []
    misfits = sum(column.shapes[shape] for shape in style.misfits) if style else column.texts
    total = column.texts + column.typed.total()
    if code := _code_note(column):
        notes.append(f"{column} holds {code}, so it is read as text.")
    elif style and not misfits and len(style.units) <= 5:
        notes.append(f"{column} mixes units ({', '.join(sorted(style.units))}), so it stays text.")
    elif style and 0 < misfits <= total / 2:
        numbers = f"pd.to_numeric(COLUMN{cleaning(style, max(style.decimals))}, errors='coerce')"
        notes.append(
            f"{column} stays text because of {count(misfits, 'value')} such as "
            f"{quote(column.examples[style.misfits[0]])}; the rest are numbers. Correct those, or "
            f"make them null: {_call(column, numbers)}."
        )
    elif column.dates.misfit:
        notes.append(
            f"{column} looks like dates, but stays text because {quote(column.dates.misfit)} does "
            "not fit the format of the others."
        )
    elif column.typed:
        notes.append(f"{column} mixes {_kinds(column)}.")
    else:
        notes += _spelling_notes(column)
    # Padding is the format's if nearly every value has it, or it makes them all as long.
    is_format = column.padded > 0.9 * column.texts or len(column.lengths) == 1 < column.texts - 1
    convert = "COLUMN.str.strip()" if column.padded and is_format and not column.typed else None
    if convert:
        notes.append(f"{column}: the spaces that pad it are stripped.")
    elif column.padded and not column.typed:
        stripped = _call(column, "COLUMN.str.strip()")
        notes.append(
            f"{column} has spaces around {count(column.padded, 'value')}. Without: {stripped}."
        )
    if column.decomposed and not column.typed:
        composed = _call(column, "COLUMN.str.normalize('NFC')")
        notes.append(
            f"{column} writes accents apart from their letters. To match typed text: {composed}."
        )
    return Reading("text", convert, notes=notes, must_stay_text=misfits < total)


def _spelling_notes(column: Evidence) -> list[str]:
    spellings = defaultdict(set)
    for shape in column.shapes:
        if "9" not in shape:
            key = unicodedata.normalize("NFKC", shape).casefold().rstrip(".")
            spellings[key].add(unicodedata.normalize("NFC", shape))
    alike = [" and ".join(map(quote, sorted(each))) for each in spellings.values() if len(each) > 1]
    return [f"{column} has spellings that may be one value: {each}." for each in alike[:1]]

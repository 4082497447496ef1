"""Decides how to read each column. A value is never dropped to make a type fit."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field

from . import dates
from .evidence import Evidence
from .number_styles import Style, cleaning, style_of
from .table import count, quote


@dataclass
class Habits:
    """What a file's clear columns say about its doubtful ones."""

    decimal: str | None
    day_first: bool | None
    continental: bool  # separated by semicolons, as where the comma is the decimal mark


@dataclass
class Reading:
    kind: str  # number, date, boolean, text, or typed: as the file gives it
    convert: str | None = None  # an expression of the column, which is written as COLUMN
    null_words: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    must_stay_text: bool = False  # pandas would guess another type
    style: Style | None = None
    decimal: str = "."


def decide(columns: list[Evidence], continental: bool) -> list[Reading]:
    styles = [_style(column) for column in columns]
    decimals = {min(s.decimals) for s in styles if s and not s.misfits and len(s.decimals) == 1}
    orders = {
        dates.is_day_first(column.dates.formats[0])
        for column in columns
        if column.dates.formats and len(column.dates.formats) == 1
    } - {None}
    habits = Habits(
        decimals.pop() if len(decimals) == 1 else None,
        orders.pop() if len(orders) == 1 else None,
        continental,
    )
    return [_read(column, style, habits) for column, style in zip(columns, styles, strict=True)]


def _style(column: Evidence) -> Style | None:
    if column.too_varied or set(column.typed) - {"number"}:
        return None
    style = style_of([shape for shape, _ in column.shapes.most_common()])
    if column.below_one and len(style.decimals) > 1 and len(marks := style.marks & {".", ","}) == 1:
        style.decimals = marks  # no thousands group starts with a 0
    return style


def _read(column: Evidence, style: Style | None, habits: Habits) -> Reading:
    reading = _read_values(column, style, habits)
    words = [word for word in column.null_words if word.strip()]
    reading.null_words = [word for word in column.null_words if _means_null(word, column, reading)]
    if odd := [word for word in words if word in reading.null_words and word.strip() != "NA"]:
        shown = ", ".join(f"{word!r} ({column.null_words[word]:,})" for word in odd[:5])
        reading.notes.append(f"Column {column.name!r}: read as null: {shown}.")
    if kept := [
        word for word in words if word in ("NA", "None") and word not in reading.null_words
    ]:
        reading.notes.append(
            f"Ambiguous: in column {column.name!r}, {kept[0]!r} is kept as a value, since it looks "
            "like the others, but it may mean that one is missing."
        )
    return reading


def _means_null(word: str, column: Evidence, reading: Reading) -> bool:
    if reading.kind != "text":
        return True
    if word == "NA":  # Namibia, North America
        return not all(re.fullmatch("[A-Z]{2,5}", shape) for shape in column.shapes) or not any(
            len(shape) == 2 for shape in column.shapes
        )
    return word.strip().lower() in ("", "n/a", "#n/a", "<na>", "null") or word in ("nan", "NaN")


def _read_values(column: Evidence, style: Style | None, habits: Habits) -> Reading:
    if not column.texts:
        if len(column.typed) > 1:
            return Reading("typed", notes=[f"Column {column.name!r} mixes {_kinds(column)}."])
        if "number" in column.typed and (
            time := _read_numeric_time(column, "pd.to_numeric(COLUMN, errors='coerce')")
        ):
            return time
        kind = next(iter(column.typed), "empty")
        if column.null_words and kind == "boolean":
            return Reading("boolean", "COLUMN.map({True: True, False: False})")
        if column.null_words and kind in ("number", "date"):
            function = "to_numeric" if kind == "number" else "to_datetime"
            return Reading("typed", f"pd.{function}(COLUMN{_coerce(column)})")
        return Reading("typed")
    spelt = {shape.lower() for shape in column.shapes}
    if spelt <= {"true", "false"} and not column.too_varied and set(column.typed) <= {"boolean"}:
        words = "{'true': True, 'false': False}"
        return Reading("boolean", f"COLUMN.astype('str').str.strip().str.lower().map({words})")
    if column.dates.formats and not column.too_varied and set(column.typed) <= {"date"}:
        return _read_dates(column, column.dates.formats, habits)
    if style and not style.misfits and len(style.units) <= 1 and not _code_note(column):
        return _read_numbers(column, style, habits)
    return _read_text(column, style)


def _kinds(column: Evidence) -> str:
    kinds = {**column.typed, "text": column.texts}
    return " and ".join(count(number, f"{kind} value") for kind, number in kinds.items() if number)


def _coerce(column: Evidence) -> str:
    # Every other value is known to convert.
    return ", errors='coerce'" if any(column.null_words) else ""


def _code_note(column: Evidence) -> str | None:
    if column.too_varied or not all(re.fullmatch(r"\+?9+", shape) for shape in column.shapes):
        return None
    if column.zero_led:
        return f"codes with leading zeros, such as {quote(column.zero_led)}"
    for shape, example in column.examples.items():
        if len(shape) > 15 or (shape.startswith("+") and len(shape) > 9):
            return f"identifiers, such as {quote(example)}"
    return None


def _read_dates(column: Evidence, formats: list[str], habits: Habits) -> Reading:
    form, notes = formats[0], []
    if len(orders := {dates.is_day_first(each): each for each in formats}) > 1:
        likely = habits.continental or habits.decimal == "," or "." in form[:3]
        day_first = likely if habits.day_first is None else habits.day_first
        form = orders[day_first]
        notes.append(
            f"Ambiguous: dates in column {column.name!r}, such as "
            f"{quote(next(iter(column.examples.values())))}, fit both day first and month first. "
            f"They are read {'day' if day_first else 'month'} first"
            f"{'' if habits.day_first is None else ', like those of another column'}; "
            f"for the other, use format={orders[not day_first]!r}."
        )
    options = f"format={form!r}{_coerce(column)}"
    if any(map(dates.ZONE.search, column.examples.values())):
        options += ", utc=True"
        notes.append(f"Column {column.name!r}: times are converted to UTC.")
    strip = r".replace(r'^\s+|\s+$', '', regex=True)" if column.padded else ""
    return Reading("date", f"pd.to_datetime(COLUMN{strip}, {options})", notes=notes)


def _read_numeric_time(column: Evidence, numbers: str) -> Reading | None:
    if not column.dates.numberings:
        return None
    numbering = column.dates.numberings[0]
    options = "".join(f", {name}={value!r}" for name, value in numbering.options.items())
    note = (
        f"Ambiguous: column {column.name!r} holds numbers. Going by its name, they are read as "
        f"times, in {numbering.name}."
    )
    return Reading("date", f"pd.to_datetime({numbers}{options})", notes=[note])


def _read_numbers(column: Evidence, style: Style, habits: Habits) -> Reading:
    notes = []
    decimal = min(style.decimals)
    if len(style.decimals) > 1:
        decimal = habits.decimal or ("," if habits.continental and "," in style.marks else ".")
        doubtful = "," in style.marks or (
            "." in style.marks and (habits.continental or decimal == ",")
        )
        if doubtful:
            example = next(v for v in column.examples.values() if "," in v or "." in v)
            mark = "," if "," in example else "."
            notes.append(
                f"Ambiguous: in column {column.name!r}, the {mark!r} in {quote(example)} could "
                "mark decimals or thousands. It is read as "
                f"{'decimals' if mark == decimal else 'thousands'}"
                f"{', as other columns suggest' if habits.decimal else ''}."
            )
    for unit in style.units:
        notes.append(
            f"Column {column.name!r}: the unit {unit!r} is dropped, and nothing is scaled."
        )
    if style.brackets:
        notes.append(f"Column {column.name!r}: numbers in brackets are read as negative.")
    convert = f"pd.to_numeric(COLUMN{cleaning(style, decimal)}{_coerce(column)})"
    if not style.units and (time := _read_numeric_time(column, convert)):
        return time
    return Reading("number", convert, notes=notes, style=style, decimal=decimal)


def _read_text(column: Evidence, style: Style | None) -> Reading:
    name, notes = f"Column {column.name!r}", []
    misfits = sum(column.shapes[shape] for shape in style.misfits) if style else column.texts
    total = column.texts + column.typed.total()
    if code := _code_note(column):
        notes.append(f"{name} holds {code}, so it is read as text.")
    elif style and not misfits and len(style.units) <= 5:
        notes.append(f"{name} mixes units ({', '.join(sorted(style.units))}), so it stays text.")
    elif style and 0 < misfits <= total / 2:
        notes.append(
            f"{name} stays text because of {count(misfits, 'value')} such as "
            f"{quote(column.examples[style.misfits[0]])}; the rest are numbers. Correct those, or "
            f"make them null with pd.to_numeric(column{cleaning(style, max(style.decimals))}, "
            "errors='coerce')."
        )
    elif column.dates.misfit:
        notes.append(
            f"{name} looks like dates, but stays text because {quote(column.dates.misfit)} does "
            "not fit the format of the others."
        )
    elif column.typed:
        notes.append(f"{name} mixes {_kinds(column)}.")
    else:
        notes += _spelling_notes(column)
    steps = ".str.strip()" if column.padded else ""
    steps += ".str.normalize('NFC')" if column.decomposed else ""
    convert = f"COLUMN{steps}" if steps and not column.typed else None
    return Reading(
        "text", convert, notes=notes, must_stay_text=misfits < total or bool(column.typed)
    )


def _spelling_notes(column: Evidence) -> list[str]:
    spellings = defaultdict(set)
    for shape in column.shapes:
        if "9" not in shape:
            key = unicodedata.normalize("NFKC", shape).casefold().rstrip(".")
            spellings[key].add(unicodedata.normalize("NFC", shape))
    alike = [" and ".join(map(quote, sorted(each))) for each in spellings.values() if len(each) > 1]
    if not alike:
        return []
    return [f"Ambiguous: column {column.name!r} has spellings that may be one value: {alike[0]}."]

"""Finds the date formats that fit every value of a column."""

import re
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.compute as pc

ISO = "ISO8601"
DAYS = [
    *(f"%d{s}%m{s}{year}" for s in "/.-" for year in ("%Y", "%y")),
    *(f"%m{s}%d{s}{year}" for s in "/.-" for year in ("%Y", "%y")),
    *(f"%Y{s}%m{s}%d" for s in "/.-"),
    *(f"%d{s}{month}{s}{year}" for s in " -" for month in ("%b", "%B") for year in ("%Y", "%y")),
    *(f"{month} %d{comma} %Y" for month in ("%b", "%B") for comma in (",", "")),
    "%d%b%Y",
    "%Y年%m月%d日",
    "%Y년 %m월 %d일",
]
TIMES = [" %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", ", %H:%M:%S"]
LOOKS_LIKE_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    r"|\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4}|\d{4}[年년].{3,8}[日일])"
    r"(,?[ T]\d\d?:\d\d.*)?"
)
ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$")


class Numbering(NamedTuple):
    """A way to write times as numbers. Only a column's name can suggest one."""

    name: str
    column_name: str
    lowest: float
    highest: float
    options: dict[str, str]


DATE_NAME = r"(?<![a-z])(?<!to[_ ])(date|datum|fecha)(?![a-z])|_(at|on)$|日付|日期"
TIME_NAME = rf"{DATE_NAME}|timestamp|^(time|ts)$"
NUMBERINGS = [
    Numbering("spreadsheet days", DATE_NAME, 2e4, 6e4, {"unit": "D", "origin": "1899-12-30"}),
    Numbering("YYYYMMDD", DATE_NAME, 19e6, 21e6, {"format": "%Y%m%d"}),
    Numbering("Unix seconds", TIME_NAME, 6e8, 4e9, {"unit": "s"}),
    Numbering("Unix milliseconds", TIME_NAME, 6e11, 4e12, {"unit": "ms"}),
]


class DateEvidence:
    def __init__(self, column_name: str) -> None:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column_name).lower()
        self.numberings = [each for each in NUMBERINGS if re.search(each.column_name, words)]
        self.is_named_so = re.search(f"{TIME_NAME}|day", words) is not None
        self.zones: set[str] = set()
        self.has_future = False  # if the century is guessed
        self.formats: list[str] | None = None  # those that have fitted so far
        self.misfit: str | None = None  # the value that ruled out the last of them

    def add_numbers(self, numbers: Any) -> None:
        values = pd.Series(numbers, dtype=float)
        self.numberings = [
            each
            for each in self.numberings
            if values.between(each.lowest, each.highest).all()
            and pd.to_datetime(values, errors="coerce", **each.options).notna().all()
        ]

    def add(self, texts: Any, examples: list[str]) -> None:
        if self.formats is None:
            first = next(filter(LOOKS_LIKE_DATE.fullmatch, examples), None)
            self.formats = _formats_for(first) if first else []
        if not self.formats:
            return
        values = pc.unique(texts).to_pandas()
        if ZONE.search(values.iloc[0]) or any(map(ZONE.search, examples)):
            self.zones.update(values.str.extract(ZONE)[1].fillna("").unique())
        for form in list(self.formats):
            read = pd.to_datetime(values, format=form, errors="coerce", utc=True)
            if read.isna().any():
                self.formats.remove(form)
                self.misfit = values[read.isna()].iloc[0]
            elif "%y" in form:
                self.has_future |= read.max().year > pd.Timestamp.now().year + 1


def _formats_for(example: str) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d", example) and not example.endswith("M"):
        return [ISO]
    forms = [day + time for day in DAYS for time in (TIMES if ":" in example else [""])]
    return [
        form for form in forms if pd.notna(pd.to_datetime(example, format=form, errors="coerce"))
    ]


def is_day_first(form: str) -> bool | None:
    """None if the format leaves no doubt which number is the day."""
    return True if re.match("%d.%m", form) else False if re.match("%m.%d", form) else None

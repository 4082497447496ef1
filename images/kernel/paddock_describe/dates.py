"""Finds the date formats that fit every value of a column."""

import re
from typing import Any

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


class DateEvidence:
    def __init__(self) -> None:
        self.formats: list[str] | None = None  # those that have fitted so far
        self.misfit: str | None = None  # the value that ruled out the last of them

    def add(self, texts: Any, examples: list[str]) -> None:
        if self.formats is None:
            first = next(filter(LOOKS_LIKE_DATE.fullmatch, examples), None)
            self.formats = _formats_for(first) if first else []
        if not self.formats:
            return
        values = pc.unique(texts).to_pandas()
        for form in list(self.formats):
            misfits = values[pd.to_datetime(values, format=form, errors="coerce", utc=True).isna()]
            if len(misfits):
                self.formats.remove(form)
                self.misfit = misfits.iloc[0]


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

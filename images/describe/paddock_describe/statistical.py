"""Stata, SPSS and SAS files, with their labels."""

import os

from .recipe import run
from .table import Contents, measure, quote

FORMATS = {"dta": "stata", "sav": "spss", "por": "spss", "sas7bdat": "sas", "xport": "sas"}
LISTED_LABELS = 12


def read(path: str, kind: str) -> Contents:
    import pyreadstat

    def call(options: str) -> str:
        options = f"dates_as_pandas_datetime=True{options}"
        return f"__import__('pyreadstat').read_{kind}({path!r}, {options})"

    name = os.path.basename(path)
    try:
        frame, about = run(call(""))
    except (pyreadstat.ReadstatError, UnicodeDecodeError, OverflowError, ValueError):
        if FORMATS[kind] == "spss":
            raise
        # Each library reads some versions and encodings that the other cannot.
        plain = f"pd.read_sas({path!r}, format={kind!r}, encoding='latin-1')"
        plain = f"pd.read_stata({path!r}, convert_categoricals=False)" if kind == "dta" else plain
        note = "Labels are left out, and text that names no encoding is read as Latin-1."
        return Contents(FORMATS[kind], [measure(name, run(plain), plain, [note])])
    notes = []
    if titles := [
        f"{column}: {quote(title)}"
        for column, title in about.column_names_to_labels.items()
        if title and title != column
    ]:
        notes.append(f"The columns are labelled {'; '.join(titles)}.")
    coded = {
        column: labels for column, labels in about.variable_value_labels.items() if column in frame
    }
    labelled = f"{call(', apply_value_formats=True')}[0]"
    # Labels replace codes only if that loses nothing: each value has one, and its own.
    if coded and all(
        frame[column].dropna().isin(list(labels)).all() and len(set(labels.values())) == len(labels)
        for column, labels in coded.items()
    ):
        frame, read_with = run(labelled), labelled
        notes.append(f"Labels stand for the codes. For the codes: `{call('')}[0]`.")
    else:
        read_with = f"{call('')}[0]"
        notes += [f"Codes are kept. For their labels: `{labelled}`."] * bool(coded)
    for column, labels in coded.items():
        shown = [f"{code} is {quote(label)}" for code, label in labels.items()]
        more = f", and {len(shown) - LISTED_LABELS} more" * (len(shown) > LISTED_LABELS)
        notes.append(f"Column {column!r}: {', '.join(shown[:LISTED_LABELS])}{more}.")
    if kind == "sav" and (
        declared := run(call(", user_missing=True, metadataonly=True"))[1].missing_ranges
    ):
        notes.append(
            f"Codes that the file declares missing are null, in {', '.join(declared)}. To keep "
            f"them: `{call(', user_missing=True')}[0]`."
        )
    return Contents(FORMATS[kind], [measure(name, frame, read_with, notes)])

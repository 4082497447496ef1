"""Gathers what one column holds, a chunk at a time and in bounded memory.

Text is reduced to shapes, in which every digit is a 9. A million prices have a dozen shapes, so
each value of a large file counts and only the shapes need a close look.
"""

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas._libs.parsers import STR_NA_VALUES

from .cells import is_null_word
from .dates import DateEvidence

PANDAS_NULLS: frozenset[str] = frozenset(STR_NA_VALUES)
TO_SHAPE = bytes.maketrans(b"012345678", b"999999999")
MAX_SHAPES = 400
MAX_PAIRS = 5000


def _shapes_of(texts: Any) -> Any:
    validity, offsets, data = texts.buffers()
    shaped = pa.py_buffer(data.to_pybytes().translate(TO_SHAPE) if data else b"")
    return pa.Array.from_buffers(
        texts.type, len(texts), [validity, offsets, shaped], offset=texts.offset
    )


class Evidence:
    def __init__(self, name: str, values: Sequence[object] = ()) -> None:
        self.name = name
        self.typed: Counter[str] = Counter()  # values that the file itself types, by kind
        self.texts = 0  # other values, but for null words
        self.null_words: Counter[str] = Counter()  # as written
        self.shapes: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # by shape
        self.too_varied = False  # some shapes were not recorded
        self.padded = 0  # values with spaces around them
        self.lengths: set[int] = set()  # the shortest and longest of each chunk
        self.decomposed = self.below_one = False
        self.pairs: dict[str, None] = {}  # in order, the first values like 1.10, 2,4 or 101,102
        self.zero_led: str | None = None
        self.has_floats = False  # among the typed values
        self.has_huge = False  # beyond int64
        self.dates = DateEvidence(name)
        if values:
            self.add(values)

    def __str__(self) -> str:
        return f"Column {self.name!r}"

    def add(self, values: Sequence[object]) -> None:
        texts = [value for value in values if isinstance(value, str)]
        if len(texts) < len(values):
            self.typed.update(filter(None, map(_kind, values)))
            self.has_floats |= any(isinstance(value, float) for value in values)
            self.has_huge |= any(isinstance(v, float) and abs(v) >= 2**63 for v in values)
            if self.dates.numberings:
                self.dates.add_numbers([value for value in values if _kind(value) == "number"])
        try:
            self.add_texts(pa.array(texts, pa.large_string()))
        except UnicodeEncodeError:  # JSON can spell half a character
            self.typed["other"] += len(texts)

    def add_texts(self, texts: Any) -> None:
        """Takes an Arrow array of strings, with no nulls."""
        if not len(texts):
            return
        shapes = _shapes_of(texts)
        counts = pc.value_counts(shapes)
        short = counts.filter(pc.less(pc.binary_length(counts.field("values")), 16))
        nulls = [
            shape for shape in short.field("values").to_pylist() if is_null_word(shape.strip())
        ]
        if nulls:
            is_null = pc.is_in(shapes, pa.array(nulls, shapes.type))
            for entry in pc.value_counts(texts.filter(is_null)).to_pylist():
                self.null_words[entry["values"]] += entry["counts"]
            texts, shapes = texts.filter(pc.invert(is_null)), shapes.filter(pc.invert(is_null))
            counts = counts.filter(pc.invert(pc.is_in(counts.field("values"), pa.array(nulls))))
        if not len(texts):
            return
        self.texts += len(texts)
        self._check_spelling(counts.field("values"), counts.field("counts"))
        self.too_varied |= len(counts) > MAX_SHAPES or len(self.shapes) > 2 * MAX_SHAPES
        if self.too_varied:
            return
        for entry in counts.to_pylist():
            shape = entry["values"].strip()
            self.shapes[shape] += entry["counts"]
            if shape not in self.examples:
                at = pc.index(shapes, entry["values"]).as_py()
                self.examples[shape] = texts[at].as_py().strip()
        self._check_digits(pc.utf8_trim_whitespace(texts) if self.padded else texts)

    def _check_spelling(self, shapes: Any, counts: Any) -> None:
        is_padded = pc.not_equal(pc.utf8_trim_whitespace(shapes), shapes)
        self.padded += pc.sum(counts.filter(is_padded)).as_py() or 0
        self.lengths.update(pc.min_max(pc.utf8_length(shapes)).as_py().values())
        self.decomposed |= pc.any(
            pc.match_substring_regex(shapes, "[\u0300-\u036f\u3099\u309a]")
        ).as_py()

    def _check_digits(self, texts: Any) -> None:
        if not (self.zero_led and self.below_one):
            zeros = pc.unique(texts.filter(pc.starts_with(texts, "0")))
            codes = zeros.filter(pc.match_substring_regex(zeros, r"^0\d[\d. ]*$"))
            self.zero_led = self.zero_led or (codes[0].as_py() if len(codes) else None)
            self.below_one |= bool(pc.any(pc.match_substring_regex(zeros, "^0[.,]")).as_py())
        if len(self.pairs) < MAX_PAIRS and all(
            re.fullmatch("9{1,3}([.,]99?|([, ]999)+)?", s) for s in self.shapes
        ):
            self.pairs |= dict.fromkeys(pc.unique(texts)[:MAX_PAIRS].to_pylist())
        self.dates.add(texts, list(self.examples.values()))
        if self.dates.numberings:
            are_numbers = all(re.fullmatch(r"9+(\.9+)?", shape) for shape in self.shapes)
            self.dates.add_numbers(pc.cast(texts, pa.float64()).to_numpy() if are_numbers else [-1])


def _kind(value: object) -> str | None:
    if value is None or value is pd.NaT or isinstance(value, str):
        return None
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return None if value != value else "number"
    return "date" if isinstance(value, datetime.date) else "other"

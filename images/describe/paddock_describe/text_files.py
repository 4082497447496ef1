"""Opens a text file, which may be compressed."""

import io
import re
from collections.abc import Iterator
from typing import Any

import chardet
from pandas.io.common import get_handle

from .table import NotATable, Unreadable, quote

BLOCK = 1 << 20
WHOLE_FILE_LIMIT = 8 << 20
MAX_SAMPLE = 200_000
COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\xfd7zXZ": "xz",
    rb"PK\x03\x04": "zip",
}
# Among all that chardet knows, a lone £ or ° would pass for Urdu.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (*range(1250, 1258), 850, 874, 932, 949)),
    *("iso8859-2", "gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "mac-roman"),
]
BEYOND_ASCII = re.compile(rb"[\x80-\xff]|\0.\0")


def compression_of(start: bytes) -> str | None:
    return next((name for magic, name in COMPRESSIONS.items() if re.match(magic, start)), None)


class TextFile:
    """`head` is the whole text if `is_small`. `options` are what pandas needs to open the file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.notes: list[str] = []
        with open(path, "rb") as file:
            self.compression = compression_of(file.read(8))
        with self._open() as opened:
            start = opened.handle.read(WHOLE_FILE_LIMIT + 1)
        self.is_small = len(start) <= WHOLE_FILE_LIMIT
        self.encoding = self._detect_encoding()
        options = {"compression": self.compression, "encoding": self.encoding}
        self.options: dict[str, object] = {
            name: value for name, value in options.items() if value not in (None, "utf-8")
        }
        self.head: str = start[: None if self.is_small else BLOCK].decode(self.encoding, "replace")
        if not self.head.strip():
            raise Unreadable("it holds only blank lines; export it again")

    def lines(self) -> Iterator[str]:
        with self._open() as opened:
            yield from io.TextIOWrapper(opened.handle, self.encoding)

    def source(self) -> str:
        """An expression for the whole text."""
        if self.compression:
            options = f"'r', encoding={self.encoding!r}, compression={self.compression!r}"
            return f"pd.io.common.get_handle({self.path!r}, {options}).handle.read()"
        return f"open({self.path!r}, encoding={self.encoding!r}).read()"

    def _open(self) -> Any:
        return get_handle(self.path, "rb", compression=self.compression, is_text=False)

    def _sample(self) -> bytes:
        """The lines that are not plain ASCII, since a table may have few, and far down."""
        sample = b""
        with self._open() as opened:
            while len(sample) < MAX_SAMPLE and (block := opened.handle.read(BLOCK)):
                block += opened.handle.readline(BLOCK)
                if not block.isascii() or b"\0" in block:
                    sample += b"".join(filter(BEYOND_ASCII.search, io.BytesIO(block)))
        return sample

    def _detect_encoding(self) -> str:
        sample = self._sample()
        best, *others = chardet.detect_all(
            sample, ignore_threshold=True, include_encodings=ENCODINGS, compat_names=False
        )
        name: str | None = best["encoding"]
        if name is None:
            raise NotATable
        if name.startswith("utf"):
            return name
        text = sample.decode(name, "replace")
        close = [each["encoding"] for each in others if each["confidence"] > best["confidence"] / 4]
        readings = {sample.decode(each, "replace"): each for each in reversed(close) if each}
        rivals = [
            each for each in close if each in readings.values() and readings.get(text) != each
        ]
        note = f"file is not UTF-8. As {name}, a line reads {quote(text.splitlines()[0])}."
        options = " or ".join(f"encoding={each!r}" for each in rivals)
        options += ", or for damaged UTF-8, encoding_errors='replace' alone"
        self.notes.append(
            f"Ambiguous: the {note} If that looks wrong, use {options}."
            if rivals
            else f"The {note}"
        )
        return name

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
USUAL = ["cp1252", "cp1250", "mac-roman", "cp850"]
BEYOND_ASCII = re.compile(rb"[\x80-\xff]|\0.\0")
# chardet judges language, so it gets the cells that have such a byte in a word, parted by spaces.
CELL = re.compile(rb"[^,;\t\r\n]*[,;\t\r\n]?")
IN_A_WORD = re.compile(rb"\0|[A-Za-z][\x80-\xff]|[\x80-\xff](\d?[\x80-\xff]|[A-Za-z]{2})")
TO_SPACES = bytes.maketrans(b",;\t\r\n", b"     ")
NO_EVIDENCE = 0.1  # chardet's confidence when it has none


class TextFile:
    """`head` is the whole text if `is_small`. `options` are what pandas needs to open the file."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path = path
        self.notes: list[str] = []
        self.rival: str | None = None  # the likeliest other encoding, if this one is in doubt
        with open(path, "rb") as file:
            magic = file.read(8)
        self.compression = next((v for k, v in COMPRESSIONS.items() if re.match(k, magic)), None)
        with self._open() as opened:
            start = opened.handle.read(WHOLE_FILE_LIMIT + 1)
        self.is_small = len(start) <= WHOLE_FILE_LIMIT
        self.encoding = encoding or self._detect_encoding()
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
        words = b"".join(filter(IN_A_WORD.search, CELL.findall(sample))).translate(TO_SPACES)
        ranked = chardet.detect_all(
            words,
            ignore_threshold=True,
            include_encodings=ENCODINGS,
            compat_names=False,
            empty_input_encoding="cp1252" if sample else "utf-8",
        )
        name, confidence = ranked[0]["encoding"], ranked[0]["confidence"]
        if name is None:
            raise NotATable
        if not name.startswith("utf"):
            close = [each["encoding"] for each in ranked if each["confidence"] > confidence / 4]
            self._note_encoding(sample, close + USUAL * (confidence <= NO_EVIDENCE))
        return str(name)

    def _note_encoding(self, sample: bytes, likely: list[str]) -> None:
        readings: dict[str, str] = {}
        for name in likely:
            readings.setdefault(sample.decode(name, "replace"), name)
        (text, name), *others = readings.items()
        note = f"file is not UTF-8. As {name}, a line reads {quote(text.splitlines()[0])}."
        if not others:
            self.notes.append(f"The {note}")
            return
        rivals = sorted((name for _, name in others), key=lambda name: name != USUAL[0])
        self.rival = rivals[0]
        self.notes.append(
            f"Ambiguous: the {note} If that looks wrong, it may be {', '.join(rivals)}, or damaged "
            "UTF-8, which encoding_errors='replace' reads."
        )

"""Opens a text file, which may be compressed, in the encoding that fits all of it."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import Any

from pandas.io.common import get_handle

from . import encodings
from .table import Unreadable, quote

BLOCK = 1 << 20
WHOLE_FILE_LIMIT = 8 << 20
MAX_EVIDENCE = 100_000
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\xfd7zXZ": "xz", b"PK\3\4": "zip"}
NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x19]")


class TextFile:
    """`head` is the whole text if `is_small`. `options` are what pandas needs to open the file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.notes: list[str] = []
        self.options: dict[str, object] = {}
        with open(path, "rb") as file:
            magic = file.read(8)
        self.compression = next((v for k, v in COMPRESSIONS.items() if magic.startswith(k)), None)
        if self.compression:
            self.options["compression"] = self.compression
        with self._open() as opened:
            start = opened.handle.read(WHOLE_FILE_LIMIT + 1)
        self.is_small = len(start) <= WHOLE_FILE_LIMIT
        self.encoding = self._find_encoding(start[:4096])
        if self.encoding != "utf-8":
            self.options["encoding"] = self.encoding
        self.head: str = (start if self.is_small else start[:BLOCK]).decode(
            self.encoding, "replace"
        )
        if not self.head.strip():
            raise Unreadable("it holds only blank lines; export it again")

    def lines(self) -> Iterator[str]:
        with self._open() as opened:
            yield from io.TextIOWrapper(opened.handle, self.encoding, "replace")

    def _open(self) -> Any:
        return get_handle(self.path, "rb", compression=self.compression, is_text=False)

    def _blocks(self) -> Iterator[bytes]:
        """Blocks that end with a line, so that no character is split."""
        with self._open() as opened:
            while block := opened.handle.read(BLOCK):
                yield block + opened.handle.readline(BLOCK)

    def _find_encoding(self, start: bytes) -> str:
        for mark, name in MARKS.items():
            if start.startswith(mark):
                return name
        for name, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
            if start[high::2].count(0) > len(start) / 4 > 10 * start[low::2].count(0):
                return name
        if start.startswith(b"%PDF") or len(NOT_TEXT.findall(start)) > max(len(start) / 30, 2):
            raise Unreadable(
                "it is not CSV, TSV, xlsx, xls, ods, Parquet, JSON or JSON Lines; open it in a cell"
            )
        utf8 = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8"
        good, bad = self._sort_lines()
        if not bad:
            return utf8
        if good > len(bad) or utf8 == "utf-8-sig":
            name = utf8
            self.notes.append(
                "Ambiguous: the file is UTF-8, but some lines are not, such as "
                f"{quote(bad[0].decode(errors='replace'))}. Their bad bytes are read as \ufffd."
            )
        else:
            name, rivals = encodings.guess(b"\n".join(bad))
            example = quote(bad[0].decode(name, "replace"))
            note = f"the file is not UTF-8. As {name}, a line reads {example}."
            self.notes.append(
                f"Ambiguous: {note} If that looks wrong, try {' or '.join(rivals)}."
                if rivals
                else note[0].upper() + note[1:]
            )
        if not all(encodings.fits(block, name) for block in self._blocks()):
            self.options["encoding_errors"] = "replace"
        return name

    def _sort_lines(self) -> tuple[int, list[bytes]]:
        """Of the lines beyond ASCII: how many are UTF-8, and the first of those that are not."""
        good = size = 0
        bad: list[bytes] = []
        for block in self._blocks():
            if block.isascii():
                continue
            if encodings.fits(block, "utf-8"):
                good += block.count(b"\n")
                continue
            for line in block.splitlines():
                if not encodings.fits(line, "utf-8"):
                    bad.append(line)
                    size += len(line)
                elif not line.isascii():
                    good += 1
            if size > MAX_EVIDENCE:
                break
        return good, bad

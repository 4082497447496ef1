"""Chooses a reader by what a file holds, not by its name."""

import contextlib
import os
import re
import subprocess
import tarfile
import zipfile

from . import (
    archives,
    columnar,
    databases,
    delimited,
    documents,
    json_files,
    spreadsheets,
    statistical,
    xml_files,
)
from .table import HAS_PASSWORD, Contents, NotATable, Unreadable
from .text_files import TextFile

SIGNATURES = {
    rb"PAR1": "parquet",
    rb"\x80[\x04\x05]\x95": "pickle",
    rb"ARROW1|FEA1": "feather",
    rb"SQLite format 3\0": "sqlite",
    rb".{8}DUCK..\0\0": "duckdb",
    rb"\s*%PDF-": "pdf",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01[\x00\x01]": "dta",
    rb"\$FL[23]": "sav",
    rb".{0,500}SPSSPORT|.{40}ASCII SPSS PORT FILE": "por",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"\xd0\xcf\x11\xe0": "ole",
    rb"PK(\x03\x04|\x05\x06)": "zip",
}
HTML = re.compile(
    r"(?is)(<\?xml.*?>\s*|<!--.*?-->\s*)*"
    r"<(!doctype html|(html|head|body|meta|style|div|h\d)\b|table\b.*<tr\b)"
)
XML = re.compile(r"<\?xml|<!(--|DOCTYPE)|<[\w:.-]+(\s[^<>]*)?>\s*<")
PARTS = {"xl/workbook.xml": "xlsx", "xl/workbook.bin": "xlsb", "word/document.xml": "docx"}
READERS = {
    **dict.fromkeys(["parquet", "feather"], columnar.read),
    **dict.fromkeys(["sqlite", "duckdb"], databases.read),
    **dict.fromkeys(["pdf", "docx"], documents.read),
    **dict.fromkeys(["xlsx", "xlsb", "xls", "ods"], spreadsheets.read),
    **dict.fromkeys(statistical.FORMATS, statistical.read),
}


def read(path: str, is_member: bool = False) -> Contents:
    if os.path.exists(path) and not os.path.isfile(path):
        raise Unreadable("it is not a regular file; name one file")
    try:
        kind = _kind(path)
        if kind in READERS:
            return READERS[kind](path, kind)
        if kind == "text":
            return _read_text(path)
        if kind == "pickle":
            raise Unreadable("it is a Python pickle, which can run code; see pd.read_pickle")
        if is_member:
            raise Unreadable("it is another archive; unpack it, and describe that file")
        return archives.read(path, kind, lambda member: read(member, is_member=True))
    except NotATable:
        options = "-bL" if zipfile.is_zipfile(path) else "-bLz"  # -z looks through gzip
        named = subprocess.run(["file", options, "--", path], capture_output=True, check=False)
        what = named.stdout.decode(errors="replace").strip()[:120]
        what = "binary data of no known kind" if what == "data" else what
        raise Unreadable(f"it is not a table, but {what}; open it in a cell") from None


def _kind(path: str) -> str:
    with open(path, "rb") as file:
        start = file.read(1024)
    if not start:
        raise Unreadable("it is empty (0 bytes); export it again")
    kind = next((v for k, v in SIGNATURES.items() if re.match(k, start, re.DOTALL)), "text")
    if kind == "ole":
        return _ole_kind(path)
    if kind == "zip":
        return _zip_kind(path)
    return "tar" if kind == "text" and start.strip(b"\0") and tarfile.is_tarfile(path) else kind


def _ole_kind(path: str) -> str:
    """Office's old container also wraps any new document that has a password."""
    with open(path, "rb") as file:
        data = file.read()
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(HAS_PASSWORD)
    if not any(
        f"{name}\0".encode("utf-16-le") in data for name in ("Workbook", "Book", "WORKBOOK")
    ):
        raise NotATable
    return "xls"


def _zip_kind(path: str) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if kind := next((kind for part, kind in PARTS.items() if part in names), None):
            return kind
        if "mimetype" in names and b"opendocument.spreadsheet" in archive.read("mimetype"):
            return "ods"
        if "mimetype" in names or "[Content_Types].xml" in names:
            raise NotATable
        members = archives.members(archive)
    # pandas streams the only file of a zip, whatever its size.
    is_text = len(members) == 1 and re.search(r"(?i)\.([ct]sv|txt|jsonl)$", names[0])
    return "text" if is_text and len(names) == 1 else "zip"


def _read_text(path: str) -> Contents:
    text = TextFile(path)
    contents = _parse(text)
    if text.rival and text.is_small and contents.format != "xml":  # which names its own encoding
        with contextlib.suppress(Exception):  # then the file makes no sense that way
            others = _parse(TextFile(path, text.rival)).tables
            for table, other in zip(contents.tables, others, strict=False):
                table.notes.append(f"Ambiguous: if the file is {text.rival}: `{other.read_with}`.")
    return contents


def _parse(text: TextFile) -> Contents:
    start = text.head[:4096].lstrip()
    if HTML.match(start):
        contents = documents.read_html(text)
    elif XML.match(start):
        return xml_files.read(text)
    elif start.startswith("{\\rtf"):
        raise NotATable
    else:
        contents = json_files.read(text) if json_files.holds_json(text) else delimited.read(text)
    contents.notes[:0] = text.notes
    return contents

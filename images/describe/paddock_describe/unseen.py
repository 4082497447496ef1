"""What a workbook's values do not show: hidden rows and columns, and formulas never worked out."""

import io
import posixpath
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field

from lxml import etree

ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
WORTH_PARSING = re.compile(rb'hidden="[1t]|[<:]f[ >]')


@dataclass
class Unseen:
    """For one sheet. Rows and columns count from 0."""

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    formulas: set[tuple[int, int]] = field(default_factory=set)


def find(path: str, kind: str) -> dict[str, Unseen]:
    """By the sheet's name."""
    sheets: dict[str, Unseen] = defaultdict(Unseen)
    if reader := {"xlsx": _in_xlsx, "xls": _in_xls, "ods": _in_ods}.get(kind):
        reader(path, sheets)
    return sheets


def _in_xlsx(path: str, sheets: dict[str, Unseen]) -> None:
    from openpyxl.utils.cell import coordinate_to_tuple

    with zipfile.ZipFile(path) as archive:
        book = etree.fromstring(archive.read("xl/workbook.xml"))
        links = etree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): posixpath.join("/xl", link.get("Target"))[1:] for link in links}
        # XlsxWriter saves 0 for every formula, and asks Excel to work them out.
        is_pending = bool(book.xpath("*[@fullCalcOnLoad='1']"))
        for sheet in book.iter("{*}sheet"):
            part = parts.get("".join(sheet.xpath("@*[local-name()='id']")))
            if part not in archive.namelist() or not WORTH_PARSING.search(
                data := archive.read(part)
            ):
                continue
            found, at = sheets[sheet.get("name")], -1
            zeros, has_results = set(), False
            for _, element in etree.iterparse(io.BytesIO(data), tag=("{*}row", "{*}col")):
                is_hidden = element.get("hidden") in ("1", "true")
                if element.tag.endswith("col"):
                    found.columns.update(
                        range(int(element.get("min")) - 1, int(element.get("max")) * is_hidden)
                    )
                    continue
                at = int(element.get("r", at + 2)) - 1
                found.rows.update([at] * is_hidden)
                for cell in (formula.getparent() for formula in element.iter("{*}f")):
                    name, value = cell.get("r"), cell.findtext("{*}v")
                    place = at, coordinate_to_tuple(name)[1] - 1 if name else element.index(cell)
                    if value is None or (not value and cell.get("t") != "str"):
                        found.formulas.add(place)
                    elif value == "0" and is_pending:
                        zeros.add(place)
                    else:
                        has_results = True
                element.clear()
            found.formulas |= set() if has_results else zeros


def _in_xls(path: str, sheets: dict[str, Unseen]) -> None:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())
    for sheet in book.sheets():
        sheets[sheet.name].rows = {n for n, row in sheet.rowinfo_map.items() if row.hidden}
        sheets[sheet.name].columns = {n for n, each in sheet.colinfo_map.items() if each.hidden}


def _in_ods(path: str, sheets: dict[str, Unseen]) -> None:
    with zipfile.ZipFile(path) as archive:
        root = etree.fromstring(archive.read("content.xml"))
    for sheet in root.iter(f"{ODF_TABLE}table"):
        found = sheets[sheet.get(f"{ODF_TABLE}name")]
        for axis, hidden in (("row", found.rows), ("column", found.columns)):
            at = 0
            for line in sheet.iter(f"{ODF_TABLE}table-{axis}"):
                times = int(line.get(f"{ODF_TABLE}number-{axis}s-repeated", 1))
                if line.get(f"{ODF_TABLE}visibility", "visible") != "visible":
                    hidden.update(range(at, at + times))
                column = 0
                for cell in line:
                    if (
                        cell.get(f"{ODF_TABLE}formula")
                        and not len(cell)
                        and not cell.xpath("@*[local-name()='value']")
                    ):
                        found.formulas.add((at, column))
                    column += int(cell.get(f"{ODF_TABLE}number-columns-repeated", 1))
                at += times

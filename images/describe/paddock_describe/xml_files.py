"""XML: each kind of element that repeats is a table, of its attributes and children."""

from collections import Counter, defaultdict
from typing import Any

from lxml import etree

from .delimited import from_frame
from .evidence import PANDAS_NULLS
from .table import Contents, Unreadable
from .text_files import TextFile

EXCEL_2003 = "{urn:schemas-microsoft-com:office:spreadsheet}"


def read(text: TextFile) -> Contents:
    try:
        root = etree.parse(text.path).getroot()
    except etree.XMLSyntaxError as error:
        raise Unreadable(f"it is not valid XML ({error.msg}); correct it there") from None
    if root.tag == f"{EXCEL_2003}Workbook":
        return _read_workbook(text.path, root)
    kinds: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for element in root.iter(etree.Element):
        if element.attrib or any(not len(child) for child in element.iterchildren(etree.Element)):
            line = [*reversed(list(element.iterancestors())), element]
            kinds[tuple(each.tag for each in line)].append(element)
    repeated = {tags: found for tags, found in kinds.items() if len(found) > 1}
    contents = Contents("xml", [])
    for tags, records in (repeated or kinds).items():
        names = [etree.QName(tag).localname for tag in tags]
        steps = (
            n if n == tag else f'*[local-name()="{n}"]' for n, tag in zip(names, tags, strict=True)
        )
        frame = (
            f"pd.read_xml({text.path!r}, xpath={'/' + '/'.join(steps)!r}, "
            f"encoding={root.getroottree().docinfo.encoding!r}, "
            "converters=__import__('collections').defaultdict(lambda: str)).T.reset_index().T"
        )
        for table in from_frame("/".join(names[1:] or names), frame):
            table.notes += _losses(records)
            contents.tables.append(table)
    if not contents.tables:
        contents.notes.append(f"No records were found in <{etree.QName(root).localname}>.")
    return contents


def _losses(records: list[Any]) -> list[str]:
    """What read_xml leaves out of these elements."""
    nested, repeated, words = set(), set(), set()
    for record in records:
        children = list(record.iterchildren(etree.Element))
        times = Counter(child.tag for child in children)
        nested |= {etree.QName(c).localname for c in children if len(c) or c.attrib}
        repeated |= {etree.QName(tag).localname for tag in times if times[tag] > 1}
        words |= {*record.attrib.values(), *(child.text for child in children)} & PANDAS_NULLS - {
            ""
        }
    notes = []
    if nested:
        notes.append(f"What lies within {', '.join(sorted(nested))} is not in this table.")
    if repeated:
        notes.append(
            f"Ambiguous: a record may have several of {', '.join(sorted(repeated))}, and only the "
            "last is read. For all of them, use lxml.etree."
        )
    if words:
        notes.append(f"Ambiguous: {sorted(words)} are read as null. To keep them, use lxml.etree.")
    return notes


def _read_workbook(path: str, root: Any) -> Contents:
    """Excel 2003's XML, in which a cell after a gap says where it is."""
    contents = Contents("xml", [])
    place = (
        f"lambda at, c: (int(c.get('{EXCEL_2003}Index', at[1])), "
        f"int(c.get('{EXCEL_2003}Index', at[1])) + 1 + int(c.get('{EXCEL_2003}MergeAcross', 0)), "
        "c.xpath('string(*[local-name()=\"Data\"])'))"
    )
    cells = f"__import__('itertools').accumulate(r.iter('{{*}}Cell'), {place}, initial=(1, 1, ''))"
    for n, sheet in enumerate(root.findall("{*}Worksheet")):
        own = f"__import__('lxml.etree').etree.parse({path!r}).findall('{{*}}Worksheet')[{n}]"
        rows = f"[{{at: value for at, _, value in {cells}}} for r in {own}.iter('{{*}}Row')]"
        name = sheet.get(f"{EXCEL_2003}Name", f"sheet {n + 1}")
        contents.tables += from_frame(name, f"pd.DataFrame({rows}).sort_index(axis=1)")
    return contents

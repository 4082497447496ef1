"""Every sheet of an xlsx, xlsb, xls or ods workbook."""

from typing import Any

import python_calamine

from . import layout, readings
from .evidence import Evidence
from .recipe import Code, Recipe, gather, notes_of
from .table import Contents, Table, Unreadable, count

MAX_CELLS = 20_000_000


def read(path: str, kind: str) -> Contents:
    try:
        with open(path, "rb") as file:
            workbook = python_calamine.load_workbook(file)
    except python_calamine.PasswordError:
        raise Unreadable("it has a password; save a copy without one") from None
    contents = Contents(kind, [])
    for about in workbook.sheets_metadata:
        if about.typ != python_calamine.SheetTypeEnum.WorkSheet:
            contents.notes.append(f"Sheet {about.name!r} is a chart or a macro.")
            continue
        tables = _read_sheet(path, workbook.get_sheet_by_name(about.name))
        if not tables:
            contents.notes.append(f"Sheet {about.name!r} is empty.")
        elif about.visible != python_calamine.SheetVisibleEnum.Visible:
            contents.notes.append(f"Sheet {about.name!r} is hidden.")
        contents.tables += tables
    return contents


def _as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _read_sheet(path: str, sheet: Any) -> list[Table]:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise Unreadable(f"sheet {sheet.name!r} spans over {MAX_CELLS:,} cells; save it as CSV")
    grid = sheet.to_python(skip_empty_area=False)
    found = layout.find_tables([list(map(_as_text, row)) for row in grid])
    tables = []
    for number, each in enumerate(found, 1):
        recipe = Recipe("read_excel", path, {"sheet_name": sheet.name, "engine": "calamine"})
        recipe.select(each, grid)
        columns = gather(each, grid)
        decided = _set_types(recipe, columns)
        notes = each.notes + notes_of(decided) + _merge_notes(sheet, each)
        if len(columns) == 1 and decided[0].kind in ("text", "typed") and not columns[0].typed:
            notes.append("This is one column of text, perhaps a cover note and not data.")
        tables.append(recipe.table(sheet.name + (f" ({number})" if number > 1 else ""), notes))
    return tables


def _set_types(recipe: Recipe, columns: list[Evidence]) -> list[readings.Reading]:
    decided = readings.decide(columns, continental=False)
    types = {}
    for column, reading in zip(columns, decided, strict=True):
        if reading.kind == "typed":
            continue
        if reading.convert:
            recipe.conversions[column.name] = reading.convert
        if reading.kind != "text":
            types[column.name] = Code("object")
        elif reading.must_stay_text:
            types[column.name] = Code("str")
    if types:
        recipe.options["dtype"] = types
    recipe.set_nulls(columns, decided)
    return decided


def _merge_notes(sheet: Any, found: layout.Layout) -> list[str]:
    body = set(found.body)
    merged = [
        found.columns[left]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []
        if bottom > top and top in body and left in found.columns
    ]
    return [
        f"Column {name!r} has {count(merged.count(name), 'merged cell')}, whose value is only in "
        "the first row. Use .ffill() to repeat it."
        for name in dict.fromkeys(merged)
    ]

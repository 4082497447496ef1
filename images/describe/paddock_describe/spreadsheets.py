"""Every sheet of an xlsx, xlsb, xls or ods workbook."""

from collections import Counter
from typing import Any

import python_calamine

from . import layout, readings, unseen
from .recipe import Code, Recipe, gather, row_list
from .table import HAS_PASSWORD, Contents, Table, Unreadable, count

MAX_CELLS = 20_000_000
AS_FLOATS = "pd.to_numeric(COLUMN.astype(str), errors='coerce').astype(float)"


def read(path: str, kind: str) -> Contents:
    try:
        with open(path, "rb") as file:
            workbook = python_calamine.load_workbook(file)
    except python_calamine.PasswordError:
        raise Unreadable(HAS_PASSWORD) from None
    contents = Contents(kind, [])
    try:
        hidden = unseen.find(path, kind)
    except Exception:  # parsers fail in many ways on damaged files
        hidden = {}
        contents.notes.append("Hidden rows and formulas could not be checked.")
    for about in workbook.sheets_metadata:
        if about.typ != python_calamine.SheetTypeEnum.WorkSheet:
            contents.notes.append(f"Sheet {about.name!r} is a chart or a macro.")
            continue
        own = hidden.get(about.name, unseen.Unseen())
        tables = _read_sheet(path, workbook.get_sheet_by_name(about.name), own)
        if own.formulas:  # those that lie in no table
            contents.notes.append(f"Sheet {about.name!r} has {_unsaved(len(own.formulas))}")
        elif not tables:
            contents.notes.append(f"Sheet {about.name!r} is empty.")
        if about.visible != python_calamine.SheetVisibleEnum.Visible:
            contents.notes.append(f"Sheet {about.name!r} is hidden.")
        contents.tables += tables
    return contents


def _as_text(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _read_sheet(path: str, sheet: Any, hidden: unseen.Unseen) -> list[Table]:
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_CELLS:
        raise Unreadable(f"sheet {sheet.name!r} spans over {MAX_CELLS:,} cells; save it as CSV")
    grid = sheet.to_python(skip_empty_area=False)
    found = layout.find_tables([list(map(_as_text, row)) for row in grid])
    source = Recipe("read_excel", path, {"sheet_name": sheet.name, "engine": "calamine"})
    tables = []
    for number, each in enumerate(found, 1):
        recipe = source.select(each, grid)
        columns = gather(each, grid)
        decided = readings.decide(columns, None, set())
        _set_types(recipe, decided)
        table = recipe.table(sheet.name + (f" ({number})" if number > 1 else ""), decided)
        table.notes = _unseen_notes(hidden, each) + table.notes + _merge_notes(sheet, each)
        if len(columns) == 1 and decided[0].kind in ("text", "typed") and not columns[0].typed:
            table.notes.append("This is one column of text, perhaps a cover note and not data.")
        tables.append(source.explain(table, each, grid, is_whole=True))
    return tables


def _set_types(recipe: Recipe, decided: list[readings.Reading]) -> None:
    types = {}
    for reading in decided:
        column = reading.column
        if reading.kind == "typed":
            is_huge = column.has_huge and set(column.typed) == {"number"}  # pandas leaves objects
            reading.convert = AS_FLOATS if is_huge else None
            if "boolean" in column.typed and column.null_words:  # or pandas makes them 1.0 and 0.0
                types[column.name] = Code("object")
        elif reading.kind != "text" or column.typed:
            types[column.name] = Code("object")
        elif reading.must_stay_text:
            types[column.name] = Code("str")
    if types:
        recipe.options["dtype"] = types
    recipe.set_nulls(decided)


def _unsaved(formulas: int) -> str:
    return (
        f"{count(formulas, 'formula')} with no saved value, read as null or 0. Work the values out "
        "from the formulas, which openpyxl shows, or save the file from a spreadsheet program."
    )


def _unseen_notes(hidden: unseen.Unseen, found: layout.Layout) -> list[str]:
    """Takes the formulas that it reports out of `hidden`."""
    notes = []
    if rows := [place for place, n in enumerate(found.body) if n in hidden.rows]:
        notes.append(
            f"The sheet hides or filters out {count(len(rows), 'row')}. Hidden rows are included; "
            f"without them: `df.drop(index={row_list(rows)})`."
        )
    if names := [name for n, name in found.columns.items() if n in hidden.columns]:
        notes.append(f"Hidden columns are included: {', '.join(map(repr, names))}.")
    body = set(found.body)
    own = {cell for cell in hidden.formulas if cell[0] in body and cell[1] in found.columns}
    hidden.formulas -= own
    for n, formulas in sorted(Counter(column for _, column in own).items()):
        notes.append(f"Column {found.columns[n]!r} holds {_unsaved(formulas)}")
    return notes


def _merge_notes(sheet: Any, found: layout.Layout) -> list[str]:
    body = set(found.body)
    merged = Counter(
        found.columns[left]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []
        if bottom > top and top in body and left in found.columns
    )
    return [
        f"Column {name!r} has {count(cells, 'merged cell')}, whose value is only in "
        "the first row. Use .ffill() to repeat it."
        for name, cells in merged.items()
    ]

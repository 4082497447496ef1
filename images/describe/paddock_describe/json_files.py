"""JSON and JSON Lines."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from . import readings
from .evidence import Evidence
from .recipe import Code, Recipe, extend_to_whole_file, notes_of, run
from .table import Contents, Table, Unreadable, quote
from .text_files import TextFile

MAX_DOCUMENT = 100 << 20
CHUNK_LINES = 20_000
# Matches a string, to keep it, or what people add to JSON: comments, code fences, last commas.
EXTRAS = r'("(?:\\.|[^"\\])*")|//.*|/\*[\s\S]*?\*/|```.*|,(?=\s*[]}])'
LITERAL = {"dtype": False, "convert_dates": False, "convert_axes": False, "precise_float": True}


def holds_json(text: TextFile) -> bool:
    start = re.sub(EXTRAS, r"\1", text.head[:4096]).lstrip()
    is_named = re.search(r"\.(json|jsonl|ndjson|geojson)(\.\w+)?$", text.path, re.IGNORECASE)
    return bool(is_named or re.match(r'\{\s*"|\[\s*[\[{]', start))


def read(text: TextFile) -> Contents:
    name = os.path.basename(text.path)
    if _is_lines(text):
        table = _read_lines(text, name) if text.is_small else _read_many_lines(text, name)
        return Contents("jsonl", [table])
    if os.path.getsize(text.path) > MAX_DOCUMENT:
        raise Unreadable(
            f"one JSON document can be at most {MAX_DOCUMENT >> 20} MiB; save it as JSON Lines"
        )
    whole = "".join(text.lines())
    document = _parse(re.sub(EXTRAS, r"\1", whole) if _has_extras(whole, text) else whole)
    sources = [
        f"{Recipe('read_json', text.path, {'typ': 'series'} | LITERAL | text.options).call()}"
        + (".tolist()" if isinstance(document, list) else ".to_dict()"),
        f"__import__('json').loads({_cleaned_text(text)}, strict=False)",
    ]
    tables = [
        _describe(".".join(keys) or name, [build(source + path) for source in sources])
        for keys, build in _find_tables(document, ())
        for path in ["".join(f"[{key!r}]" for key in keys)]
    ]
    notes = [] if tables else [f"No table was found. The value is {quote(json.dumps(document))}."]
    return Contents("json", tables, notes)


def _is_lines(text: TextFile) -> bool:
    cleaned = re.sub(EXTRAS, r"\1", text.head[:1_000_000])
    lines = [line for line in re.split("[\r\n]", cleaned) if line.strip()]
    with contextlib.suppress(ValueError, IndexError):
        first = json.loads(lines[0].strip().rstrip(","), strict=False)
        return len(lines) > 1 or (isinstance(first, dict) and text.path.lower().endswith("l"))
    return False


def _has_extras(whole: str, text: TextFile) -> bool:
    with contextlib.suppress(ValueError):
        json.loads(whole, strict=False)
        return False
    text.notes.append("This is not strict JSON: comments, code fences and last commas are skipped.")
    return True


def _parse(source: str, first_line: int = 1) -> Any:
    try:
        return json.loads(source, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        raise Unreadable(
            f"it is not valid JSON at {place} ({error.msg}); correct it there"
        ) from None


def _cleaned_text(text: TextFile) -> str:
    return f"__import__('re').sub({EXTRAS!r}, r'\\1', {text.source()})"


def _records(source: str) -> Recipe:
    return Recipe("json_normalize", Code(source))


def _frame(source: str) -> Recipe:
    return Recipe("DataFrame", Code(source), steps=[".rename(columns=str)"])


def _split(source: str) -> Recipe:
    return Recipe("DataFrame", Code(f"**{{k: v for k, v in {source}.items() if k != 'index'}}"))


def _keyed_records(source: str) -> Recipe:
    return Recipe("json_normalize", Code(f"[{{'key': k, **v}} for k, v in {source}.items()]"))


def _find_tables(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The path to each table, and a function from that value's source text to its recipe."""
    if isinstance(value, list):
        if value and all(isinstance(item, dict) for item in value):
            yield keys, _records
        elif not keys or (value and all(isinstance(item, list) for item in value)):
            yield keys, _frame
        return
    if not isinstance(value, dict) or not value:
        return
    items = list(value.values())
    if {"columns", "data"} <= set(value) <= {"columns", "data", "index"}:
        yield keys, _split
    elif all(_is_flat(item, list) and len(item) == len(items[0]) for item in items):
        yield keys, _frame
    elif len(items) > 1 and all(_is_flat(item, dict) for item in items):
        is_by_column = all(key.isdigit() for key in items[0])  # as DataFrame.to_json() writes
        yield keys, _frame if is_by_column else _keyed_records
    elif inner := [each for key in value for each in _find_tables(value[key], (*keys, key))]:
        yield from inner
    elif not keys:
        yield keys, _records


def _is_flat(value: Any, kind: type) -> bool:
    inner = value.values() if isinstance(value, dict) else value
    return isinstance(value, kind) and not any(isinstance(item, list | dict) for item in inner)


def _read_lines(text: TextFile, name: str) -> Table:
    cleaned = re.sub(EXTRAS, r"\1", "".join(text.lines())).split("\n")
    values = [
        _parse(line.strip().rstrip(","), number)
        for number, line in enumerate(cleaned, 1)
        if line.strip()
    ]
    lines = (
        "[__import__('json').loads(line.strip().rstrip(','), strict=False) "
        f"for line in {_cleaned_text(text)}.split('\\n') if line.strip()]"
    )
    if not all(isinstance(value, dict) for value in values):
        return _describe(name, [_frame(lines)])
    plain = _lines_recipe(text)
    if any(isinstance(item, dict) for value in values for item in value.values()):
        plain = _records(f"{plain.call()}.to_dict('records')")
    return _describe(name, [plain, _records(lines)])


def _lines_recipe(text: TextFile) -> Recipe:
    return Recipe("read_json", text.path, {"lines": True} | LITERAL | text.options)


def _describe(name: str, recipes: list[Recipe]) -> Table:
    """Uses the first recipe that works: pandas' own parser is plainer, but refuses more."""
    recipe, *others = recipes
    try:
        frame = run(recipe.expression())
    except (ValueError, TypeError, KeyError):
        if not others:
            raise
        return _describe(name, others)
    columns = []
    for label, values in frame.items():
        columns.append(Evidence(str(label)))
        columns[-1].add(values.tolist())
    return recipe.table(name, notes_of(_set_types(recipe, columns)))


def _read_many_lines(text: TextFile, name: str) -> Table:
    found: dict[str, Evidence] = {}
    rows = 0
    numbered = ((number, line) for number, line in enumerate(text.lines(), 1) if line.strip())
    for chunk in itertools.batched(numbered, CHUNK_LINES):
        records = [_parse(line, number) for number, line in chunk]
        if not all(isinstance(record, dict) for record in records):
            raise Unreadable("its lines are not all JSON objects; open it in a cell")
        for key in dict.fromkeys(key for record in records for key in record):
            found.setdefault(key, Evidence(key)).add([record.get(key) for record in records])
        rows += len(records)
    recipe, columns = _lines_recipe(text), list(found.values())
    decided = _set_types(recipe, columns)
    if list(run(recipe.call(nrows=1000))) != list(found):  # some keys first appear later
        recipe.steps.append(f".reindex(columns={list(found)!r}).astype(object).infer_objects()")
    table = recipe.table(name, notes_of(decided), nrows=1000)
    extend_to_whole_file(table, rows, columns, decided)
    return table


def _set_types(recipe: Recipe, columns: list[Evidence]) -> list[readings.Reading]:
    decided = readings.decide(columns, None, None)
    for column, reading in zip(columns, decided, strict=True):
        if reading.convert:
            recipe.conversions[column.name] = reading.convert
    return decided

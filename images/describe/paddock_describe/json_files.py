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
from .recipe import Code, Recipe, run
from .table import Contents, Table, Unreadable, quote
from .text_files import TextFile

MAX_DOCUMENT = 100 << 20
CHUNK_LINES = 20_000
# Matches a string, to keep it, or what people add to JSON: comments, code fences, last commas.
EXTRAS = r'("(?:\\.|[^"\\])*")|//.*|/\*[\s\S]*?\*/|```.*|,(?=\s*[]}])'
LITERAL = {"dtype": False, "convert_dates": False, "convert_axes": False, "precise_float": True}
DOCUMENT = "__import__('json').loads({}, strict=False)"
LINES = (
    "[__import__('json').loads(line.strip().rstrip(','), strict=False) "
    "for line in {}.split('\\n') if line.strip()]"
)
# Ways to make a table of a VALUE: a function of pandas, its argument, and any next step.
RECORDS = "json_normalize", "VALUE"
KEYED_RECORDS = "json_normalize", "[{'key': k, **v} for k, v in VALUE.items()]"
FRAME = "DataFrame", "VALUE", ".rename(columns=str)"
SPLIT = "DataFrame", "**{k: v for k, v in VALUE.items() if k != 'index'}"

Way = tuple[str, ...]


def holds_json(text: TextFile) -> bool:
    start = re.sub(EXTRAS, r"\1", text.head[:4096]).lstrip()
    is_named = re.search(r"\.(json|jsonl|ndjson|geojson)(\.\w+)?$", text.path, re.IGNORECASE)
    return bool(is_named or re.match(r'\{\s*"|\[\s*[\[{]', start))


def read(text: TextFile) -> Contents:
    name, is_lines = os.path.basename(text.path), _is_lines(text)
    if is_lines and not text.is_small:
        return Contents("jsonl", [_read_many_lines(text, name)])
    if os.path.getsize(text.path) > MAX_DOCUMENT:
        most = f"{MAX_DOCUMENT >> 20} MiB"
        raise Unreadable(f"one JSON document can be at most {most}; save it as JSON Lines")
    template = LINES if is_lines else DOCUMENT
    source, notes = template.format(text.source()), []
    try:
        document = run(source)
    except json.JSONDecodeError:
        cleaned = f"__import__('re').sub({EXTRAS!r}, r'\\1', {text.source()})"
        _locate_fault(run(cleaned), is_lines)
        document = run(source := template.format(cleaned))
        notes.append("This is not strict JSON: comments, code fences and last commas are skipped.")
    tables = []
    for keys, (function, argument, *steps) in _find_tables(document, ()):
        inner = "".join(f"[{key!r}]" for key in keys)
        recipe = Recipe(function, Code(argument.replace("VALUE", source + inner)), steps=steps)
        columns = [Evidence(str(n), each.tolist()) for n, each in run(recipe.expression()).items()]
        tables.append(recipe.table(".".join(keys) or name, readings.decide(columns, None, None)))
    if not tables:
        notes.append(f"No table was found. The value is {quote(json.dumps(document))}.")
    return Contents("jsonl" if is_lines else "json", tables, notes)


def _is_lines(text: TextFile) -> bool:
    cleaned = re.sub(EXTRAS, r"\1", text.head[:1_000_000])
    lines = [line for line in re.split("[\r\n]", cleaned) if line.strip()]
    with contextlib.suppress(ValueError, IndexError):
        first = json.loads(lines[0].strip().rstrip(","), strict=False)
        return len(lines) > 1 or (isinstance(first, dict) and text.path.lower().endswith("l"))
    return False


def _parse(source: str, first_line: int = 1) -> Any:
    try:
        return json.loads(source, strict=False)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        raise Unreadable(f"it is not valid JSON at {place} ({error.msg}); correct it") from None


def _locate_fault(whole: str, is_lines: bool) -> None:
    for number, part in enumerate(whole.split("\n") if is_lines else [whole], 1):
        if part.strip() or not is_lines:
            _parse(part.rstrip().rstrip(",") if is_lines else part, number)


def _find_tables(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Way]]:
    if isinstance(value, list):
        if value and all(isinstance(item, dict) for item in value):
            yield keys, RECORDS
        elif not keys or (value and all(isinstance(item, list) for item in value)):
            yield keys, FRAME
        return
    if not isinstance(value, dict) or not value:
        return
    items = list(value.values())
    if {"columns", "data"} <= set(value) <= {"columns", "data", "index"}:
        yield keys, SPLIT
    elif all(_is_flat(item, list) and len(item) == len(items[0]) for item in items):
        yield keys, FRAME
    elif len(items) > 1 and all(_is_flat(item, dict) for item in items):
        is_by_column = all(key.isdigit() for key in items[0])  # as DataFrame.to_json() writes
        yield keys, FRAME if is_by_column else KEYED_RECORDS
    elif inner := [each for key in value for each in _find_tables(value[key], (*keys, key))]:
        yield from inner
    elif not keys:
        yield keys, RECORDS


def _is_flat(value: Any, kind: type) -> bool:
    inner = value.values() if isinstance(value, dict) else value
    return isinstance(value, kind) and not any(isinstance(item, list | dict) for item in inner)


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
    recipe = Recipe("read_json", text.path, {"lines": True} | LITERAL | text.options)
    if list(run(recipe.expression(nrows=1000))) != list(found):  # some keys first appear later
        recipe.steps.append(f".reindex(columns={list(found)!r}).astype(object).infer_objects()")
    return recipe.table(name, readings.decide(list(found.values()), None, None), rows)

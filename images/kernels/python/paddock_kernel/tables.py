"""A DataFrame's data, for clients that draw their own tables."""

import math
from typing import Any

MIME = "application/vnd.paddock.table+json"
MAX_ROWS = 1000
MAX_COLUMNS = 200
MAX_VALUES = 20_000


def adjust_pandas(pandas: Any) -> None:
    # pandas would fit an 80-column terminal, and hide the very columns that a reader asked for.
    pandas.options.display.max_columns = 50
    pandas.options.display.width = 200


def table(frame: Any) -> dict[str, Any]:
    width = min(frame.shape[1], MAX_COLUMNS)
    part = frame.iloc[: min(MAX_ROWS, MAX_VALUES // max(width, 1)), :width]
    columns = [(label, part.iloc[:, n]) for n, label in enumerate(part.columns)]
    index = part.index
    # An index that only numbers the rows is not data.
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        levels = [
            ("index" if name is None else name, index.get_level_values(n))
            for n, name in enumerate(index.names)
        ]
        columns = levels + columns
    data: dict[str, list[Any]] = {}
    for label, values in columns:
        pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
        data[_unused_name(label, data)] = [None if gap else _told(value) for value, gap in pairs]
    return {
        "columns": list(data),
        "data": data,
        "rows": len(frame),
        "truncated": part.shape != frame.shape,
    }


def _told(value: object) -> object:
    """JSON has no infinity, and null would say that the value is missing."""
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _unused_name(label: object, used: dict[str, Any]) -> str:
    first = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
    name, copies = first, 0
    while name in used:
        copies += 1
        name = f"{first}.{copies}"
    return name

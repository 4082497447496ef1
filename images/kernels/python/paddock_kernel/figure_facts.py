"""What can be said of a figure without looking at it."""

import base64
import zlib
from typing import Any

MIME = "application/vnd.paddock.figure+json"
PLOTLY_COLUMNS = ["x", "y", "z", "labels", "values", "r", "theta", "lat", "lon", "locations"]
MOST_TRACES = MOST_VALUES = 12
LONGEST_TEXT = 100


def _identity(title: str, arrays: list[Any]) -> dict[str, str]:
    """A figure that shares either with an earlier one is that one, drawn again."""
    digest = 0
    for array in arrays:
        digest = zlib.crc32(
            repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes(), digest
        )
    has_data = any(array.size for array in arrays)
    return {"title": title[:LONGEST_TEXT], "digest": f"{digest:08x}" if has_data else ""}


def matplotlib_identity(figure: Any) -> dict[str, str]:
    import numpy as np

    titles, arrays = [figure.get_suptitle()], []
    for axes in figure.axes:
        titles += [axes.get_title(side) for side in ("left", "center", "right")]
        arrays += [line.get_xydata() for line in axes.lines]
        arrays += [bars.datavalues for bars in axes.containers if hasattr(bars, "datavalues")]
        arrays += [dots.get_offsets() for dots in axes.collections if len(dots.get_offsets()) > 1]
        arrays += [each.get_array() for each in [*axes.images, *axes.collections]]
    drawn = [np.asarray(array) for array in arrays if array is not None]
    return _identity(" ".join(filter(None, titles)), drawn)


def _columns(trace: dict[str, Any]) -> dict[str, Any]:
    import numpy as np

    columns = {}
    for name in PLOTLY_COLUMNS:
        values = trace.get(name)
        if isinstance(values, dict):
            columns[name] = np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"])
        elif isinstance(values, list):
            columns[name] = np.array(values, dtype=object).ravel()
    return columns


def _title(part: dict[str, Any]) -> str:
    return str(part.get("title", {}).get("text", ""))


def plotly_identity(spec: dict[str, Any]) -> dict[str, str]:
    arrays = [array for trace in spec["data"] for array in _columns(trace).values()]
    return _identity(_title(spec["layout"]), arrays)


def _value_text(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else repr(value)[:LONGEST_TEXT]


def _column_text(column: Any) -> str:
    values = column.tolist()
    if len(values) <= MOST_VALUES:
        return f"[{', '.join(map(_value_text, values))}]"
    known = [value for value in values if value is not None and value == value]
    missing = f", {len(values) - len(known)} missing" if len(known) < len(values) else ""
    if known and all(isinstance(value, int | float) for value in known):
        extent = f"from {_value_text(min(known))} to {_value_text(max(known))}"
    else:
        extent = f"first {_value_text(values[0])} and last {_value_text(values[-1])}"
    return f"{len(values)} values, {extent}{missing}"


def plotly_summary(spec: dict[str, Any]) -> str:
    """For a reader who cannot draw it. These are a trace's inputs: a histogram bins them."""
    layout, traces = spec["layout"], spec["data"]
    kinds = ", ".join(sorted({trace.get("type", "scatter") for trace in traces}))
    lines = [f"<Plotly figure: {kinds or 'empty'}>"]
    parts = {"title": layout, "x axis": layout.get("xaxis", {}), "y axis": layout.get("yaxis", {})}
    lines += [
        f"{name}: {_title(part)[:LONGEST_TEXT]}" for name, part in parts.items() if _title(part)
    ]
    for trace in traces[:MOST_TRACES]:
        name = f" {_value_text(trace['name'])}" if trace.get("name") else ""
        inputs = [f"{key} = {_column_text(column)}" for key, column in _columns(trace).items()]
        lines.append(
            f"{trace.get('type', 'scatter')}{name}: {'; '.join(inputs) or 'not summarised'}"
        )
    if len(traces) > MOST_TRACES:
        lines.append(f"and {len(traces) - MOST_TRACES} more traces")
    return "\n".join(lines)

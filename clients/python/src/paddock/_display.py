"""Results as HTML for a notebook. A script there has the rights of the notebook's owner, so
nothing from a sandbox is passed on as markup."""

import base64
import re
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

TABLE = "application/vnd.paddock.table+json"
PLOTLY = "application/vnd.plotly.v1+json"
NO_NETWORK = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
SHOWN_ROWS = 20
COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def text_html(text: str) -> str:
    return f"<pre>{escape(COLOURS.sub('', text))}</pre>" if text else ""


def _image_html(mime: str, encoded: str) -> str:
    return f'<img src="data:{mime};base64,{escape(encoded)}" style="max-width: 100%">'


def _row_html(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _table_html(table: Mapping[str, Any]) -> str:
    rows = list(zip(*(values[:SHOWN_ROWS] for values in table["data"].values()), strict=True))
    body = "".join(_row_html("td", row) for row in rows)
    is_whole = len(rows) == table["rows"] and not table["truncated"]
    note = "" if is_whole else text_html(f"A part of a table of {table['rows']} rows")
    return f"<table><thead>{_row_html('th', table['columns'])}</thead>{body}</table>{note}"


def _frame_html(page: str) -> str:
    guarded = f'<meta http-equiv="Content-Security-Policy" content="{NO_NETWORK}">{page}'
    return (
        f'<iframe sandbox srcdoc="{escape(guarded)}" '
        'style="width: 100%; height: 20em; border: 0; resize: vertical"></iframe>'
    )


def bundle_html(bundle: Mapping[str, Any]) -> str:
    for mime in ("image/png", "image/jpeg"):
        if mime in bundle:
            return _image_html(mime, bundle[mime])
    if svg := bundle.get("image/svg+xml"):
        return _image_html("image/svg+xml", base64.b64encode(svg.encode()).decode())
    if TABLE in bundle:
        return _table_html(bundle[TABLE])
    if "text/html" in bundle:
        return _frame_html(bundle["text/html"])
    texts = (bundle.get(mime) for mime in ("text/markdown", "text/latex", "text/plain"))
    return text_html(next(filter(None, texts), ""))

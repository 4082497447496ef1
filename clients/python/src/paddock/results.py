"""What running code gives."""

import base64
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import Base64Bytes, Field, RootModel

from . import _display
from .errors import CellFailed
from .records import Record


@dataclass(frozen=True)
class Output:
    """A piece of what code prints, as it comes."""

    text: str
    is_stderr: bool


@dataclass(frozen=True, repr=False)
class Chart:
    mime: str
    data: bytes

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.data)

    def __repr__(self) -> str:
        return f"<Chart: {self.mime}, {len(self.data)} bytes>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        return {self.mime: base64.b64encode(self.data).decode()}


class Result(RootModel[dict[str, Any]]):
    """A value that a cell displayed, by media type: `result["text/html"]`."""

    def __getitem__(self, mime: str) -> Any:
        return self.root[mime]

    def __contains__(self, mime: str) -> bool:
        return mime in self.root

    @property
    def text(self) -> str:
        return str(self.root.get("text/plain", ""))

    @property
    def chart(self) -> Chart | None:
        mime = next((each for each in ("image/png", "image/jpeg") if each in self), None)
        return Chart(mime, base64.b64decode(self[mime])) if mime else None

    @property
    def table(self) -> dict[str, Any] | None:
        """A DataFrame's `columns`, `data` by column, count of `rows`, and `truncated`."""
        return self.root.get(_display.TABLE)

    def __repr__(self) -> str:
        return f"<Result: {self.text[:200]!r} as {', '.join(self.root)}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        figure = {_display.PLOTLY: self[_display.PLOTLY]} if _display.PLOTLY in self else {}
        return figure or {"text/html": _display.bundle_html(self.root)}


class CellError(Record):
    name: str
    value: str
    traceback: str


class FileContents(Record):
    path: str
    size: int
    data: Base64Bytes | None = Field(alias="base64", repr=False)
    """None for a file past the limit of what one reply returns."""


class Execution(Record):
    id: str
    status: str
    """ok, error, timeout, out_of_memory, crashed or cancelled."""
    stdout: str
    stderr: str
    results: list[Result]
    error: CellError | None
    files: list[str]
    files_truncated: bool = False
    file_contents: list[FileContents] = Field(default_factory=list)
    truncated: bool
    state_kept: bool
    variables: str
    """kept, rolled_back or lost."""
    lost_variables: list[str]
    notices: list[str]
    duration_ms: int
    peak_memory_mb: int
    execution_count: int

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def charts(self) -> list[Chart]:
        return [chart for result in self.results if (chart := result.chart)]

    def check(self) -> Self:
        """Raises CellFailed unless its status is ok."""
        if not self.ok:
            raise CellFailed(self._failure or self.status)
        return self

    @property
    def _failure(self) -> str:
        return self.error.traceback if self.error else ""

    def __str__(self) -> str:
        parts = [self.stdout, self.stderr, *(each.text for each in self.results), self._failure]
        return "\n".join(part.removesuffix("\n") for part in parts if part)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        shown = (_display.bundle_html(result.root) for result in self.results)
        printed = _display.text_html(self.stdout) + _display.text_html(self.stderr)
        html = printed + "".join(shown) + _display.text_html(self._failure)
        return {"text/plain": str(self), "text/html": html}


class Exit(Record):
    exit_code: int
    signal: int | None
    stdout: str = ""
    stderr: str = ""
    truncated: bool

    def _repr_html_(self) -> str:
        code = f"exit code {self.exit_code}" if self.exit_code else ""
        return "".join(map(_display.text_html, (self.stdout, self.stderr, code)))


class CommandResult(Exit):
    """After a stream, which has given the output, `stdout` and `stderr` are empty."""

    timed_out: bool
    out_of_memory: bool


class CaseResult(Exit):
    status: str
    """ok, error, crashed, timeout, cpu_timeout or out_of_memory."""
    duration_ms: int
    cpu_ms: int
    peak_memory_mb: int

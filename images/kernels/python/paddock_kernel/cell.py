"""What the server and a language agree on."""

import re
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal, NotRequired, Protocol, TypedDict, runtime_checkable

if TYPE_CHECKING:
    from .channel import Channel

# In characters. Even if JSON needs six bytes for each, an error fits the guest's 96 KiB.
MAX_NAME, MAX_VALUE, MAX_TRACEBACK = 200, 4000, 11_000
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Cell(TypedDict):
    code: str
    execution_count: int
    standby: bool
    address: str
    env: dict[str, str]
    cell_env: dict[str, str]
    allowed_imports: list[str] | None
    results_limit: int
    chart_data: bool
    has_input: NotRequired[bool]


ErrorKind = Literal["out_of_memory", "disk_full", "too_many_processes", "other"]


class CellError(TypedDict):
    kind: ErrorKind
    name: str
    value: str
    traceback: str


def cell_error(kind: ErrorKind, name: str, value: str, traceback: str) -> CellError:
    """With no colour codes, and short enough to send."""
    return {
        "kind": kind,
        "name": name[:MAX_NAME],
        "value": _shorten(COLOUR.sub("", value), MAX_VALUE),
        "traceback": _shorten(COLOUR.sub("", traceback), MAX_TRACEBACK),
    }


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2 - 30
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"


class Language(Protocol):
    problem: str | None
    """Why a preload failed."""

    def attach(self, channel: "Channel") -> None:
        """Takes on all that belongs to one sandbox."""

    def rehearse(self) -> None:
        """Runs the common paths, unseen, so that a snapshot's copy has its pages ready."""

    def dropped_results(self) -> bool:
        """Whether the last cell had results that were neither sent nor saved."""

    def helper_peak_kb(self) -> int:
        """The last cell's peak in a lasting child of the kernel, which the guest does not count."""

    def idle(self) -> None:
        """May do background work, until the channel has a message."""

    def run(self, cell: Cell, number: int) -> CellError | None:
        """Runs a cell, inside `interrupts.allowed()` wherever it may take long."""


@runtime_checkable
class Carried(Language, Protocol):
    """A language whose kernel.json says `carried`. `address` is where images/state listens."""

    def save(self, address: str) -> None:
        """Has a fork send the variables, and does not wait for it."""

    def load(self, address: str) -> None:
        """Takes on saved variables."""

    def has_background_work(self) -> bool:
        """Whether variables could change between cells."""

    def kept_in_forks(self) -> AbstractContextManager[None]:
        """Around a fork that is to be an exact copy."""

    def touch_pages(self) -> None:
        """After a fork, writes to the pages that any cell would, so that it finds them copied."""

    def take_over(self) -> None:
        """In a standby that becomes the kernel: forgets the threads and processes that it lacks."""

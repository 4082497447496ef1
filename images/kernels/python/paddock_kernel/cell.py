"""What the server and a language agree on."""

from typing import TYPE_CHECKING, Literal, NotRequired, Protocol, TypedDict

if TYPE_CHECKING:
    from .channel import Channel


class Cell(TypedDict):
    code: str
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


class Language(Protocol):
    problem: str | None
    """Why a preload failed."""

    def attach(self, channel: "Channel") -> None:
        """Takes on all that belongs to one sandbox."""

    def rehearse(self) -> None:
        """Runs the common paths, unseen, so that a snapshot's copy has its pages ready."""

    def dropped_results(self) -> bool:
        """Whether the last cell had results that were neither sent nor saved."""

    def idle(self) -> None:
        """May do background work, until the channel has a message."""

    def run(self, cell: Cell, number: int) -> CellError | None:
        """Runs a cell, inside `interrupts.allowed()` wherever it may take long."""

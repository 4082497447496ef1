# Made by scripts/twin from ../_async. Edit that.
"""A cell, while it runs."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, Self

from .._protocol import Request, as_base64, as_bytes, segment
from ..errors import InvalidRequest, PaddockError, Unavailable
from ..options import Content
from ..results import Execution, Output, Result
from .transport import Transport, cleaning_up


class Stream:
    """Iterate over it for a cell's output and results as they come, each once."""

    def __init__(self, events: Generator[tuple[str, Any], None, None]) -> None:
        self._events = events
        self._execution: Execution | None = None
        # A new connection starts from the beginning.
        self._given: Counter[str] = Counter()
        self._received: Counter[str] = Counter()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output | Result:
        for name, data in self._events:
            if name == "connected":
                self._received.clear()
            elif name == "execution":
                self._execution = Execution.model_validate(data)
            elif name == "result" and self._count_new(name, 1):
                return Result(data)
            elif name in ("stdout", "stderr") and (new := self._count_new(name, len(data["text"]))):
                return Output(data["text"][-new:], name == "stderr")
        raise StopIteration

    def _count_new(self, name: str, amount: int) -> int:
        self._received[name] += amount
        new = max(self._received[name] - self._given[name], 0)
        self._given[name] += new
        return new

    def wait(self) -> Execution:
        """The whole reply, with all that was streamed."""
        for _ in self:
            pass
        if not self._execution:
            raise InvalidRequest("this stream was closed early; call wait() inside its `with`")
        return self._execution


class Cell(Stream):
    """A session's cell."""

    def __init__(
        self,
        events: Generator[tuple[str, Any], None, None],
        transport: Transport,
        session_path: str,
        id: str,
    ) -> None:
        super().__init__(events)
        self.id = id
        self._transport, self._path = transport, f"{session_path}/executions/{segment(id)}"
        self.input_sent = 0
        """In bytes. Set it to go on with input that another client began."""

    def interrupt(self) -> None:
        self._transport.send(Request("POST", f"{self._path}/interrupt", repeatable=True))

    def wants_input(self) -> bool:
        """Waits until the code reads its standard input. False if it ends first."""
        return bool((self._transport.json(Request("GET", f"{self._path}/input")))["wanted"])

    def send_input(self, data: Content = b"", *, close: bool = False) -> None:
        body = {"offset": self.input_sent, "base64": as_base64(data), "close": close}
        self._transport.send(Request("PUT", f"{self._path}/input", body, repeatable=True))
        self.input_sent += len(as_bytes(data))


@contextmanager
def own_cell(transport: Transport, session_path: str, request: Request) -> Iterator[Cell]:
    """Starts a cell, and stops it if the block is left before it ends."""
    with closing(transport.events(request, "execution")) as events:
        id = (started(events))["id"]
        cell = Cell(events, transport, session_path, id)
        try:
            yield cell
        except Unavailable:
            raise  # so that a later call with the same idempotency key gets its outcome
        except BaseException:
            with suppress(PaddockError, TimeoutError), cleaning_up():
                cell.interrupt()
            raise
        if not cell._execution:
            with cleaning_up():
                cell.interrupt()


def started(events: Generator[tuple[str, Any], None, None]) -> Any:
    while (event := next(events))[0] != "started":
        pass
    return event[1]

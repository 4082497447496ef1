# Made by scripts/twin from ../_async. Edit that.
"""A line of bash, while it runs."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any, Self

from .._protocol import Request, as_base64
from ..errors import ConnectionLost, InvalidRequest
from ..options import Content
from ..results import CommandResult, Output
from .cells import started
from .transport import Transport


class Command:
    def __init__(self, transport: Transport, session_path: str, pid: int) -> None:
        self.pid = pid
        self._transport, self._session_path = transport, session_path
        self._path = f"{session_path}/commands/{int(pid)}"

    def wait(self) -> CommandResult:
        return self._transport.one(CommandResult, Request("GET", self._path))

    @contextmanager
    def stream(self) -> Iterator["CommandStream"]:
        """Its output, from as far back as the sandbox has kept."""
        request = Request("GET", self._path)
        with command_stream(self._transport, self._session_path, request) as stream:
            yield stream

    def send_input(self, data: Content = b"", *, close: bool = False) -> None:
        body = {"base64": as_base64(data), "close": close}
        self._transport.send(Request("POST", f"{self._path}/input", body))

    def kill(self, signal: int = 9) -> None:
        self._transport.send(Request("DELETE", self._path, query={"signal": int(signal)}))


class CommandStream(Command):
    """Iterate over it for the output as it comes."""

    def __init__(
        self,
        events: Generator[tuple[str, Any], None, None],
        transport: Transport,
        session_path: str,
        pid: int,
    ) -> None:
        super().__init__(transport, session_path, pid)
        self._events = events
        self._result: CommandResult | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output:
        for name, data in self._events:
            if name == "connected":  # only the end of its output is kept, so its place is lost
                raise ConnectionLost(f"lost the output of command {self.pid}; follow it again")
            if name == "exit":
                self._result = CommandResult.model_validate(data)
            elif name in ("stdout", "stderr"):
                return Output(data["text"], name == "stderr")
        raise StopIteration

    def wait(self) -> CommandResult:
        """Its output is then only what was not yet streamed."""
        rest: dict[bool, list[str]] = {False: [], True: []}
        for output in self:
            rest[output.is_stderr].append(output.text)
        if not self._result:
            raise InvalidRequest("this stream was closed early; call wait() inside its `with`")
        outputs = {"stdout": "".join(rest[False]), "stderr": "".join(rest[True])}
        return self._result.model_copy(update=outputs)


@contextmanager
def command_stream(
    transport: Transport, session_path: str, request: Request
) -> Iterator[CommandStream]:
    with closing(transport.events(request, "exit")) as events:
        yield CommandStream(events, transport, session_path, (started(events))["pid"])

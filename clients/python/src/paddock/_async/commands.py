"""A line of bash, while it runs."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self

from .._protocol import Request, as_base64
from ..errors import ConnectionLost, InvalidRequest
from ..options import Content
from ..results import CommandResult, Output
from .cells import started
from .transport import AsyncTransport


class AsyncCommand:
    def __init__(self, transport: AsyncTransport, session_path: str, pid: int) -> None:
        self.pid = pid
        self._transport, self._session_path = transport, session_path
        self._path = f"{session_path}/commands/{int(pid)}"

    async def wait(self) -> CommandResult:
        return await self._transport.one(CommandResult, Request("GET", self._path))

    @asynccontextmanager
    async def stream(self) -> AsyncIterator["AsyncCommandStream"]:
        """Its output, from as far back as the sandbox has kept."""
        request = Request("GET", self._path)
        async with command_stream(self._transport, self._session_path, request) as stream:
            yield stream

    async def send_input(self, data: Content = b"", *, close: bool = False) -> None:
        body = {"base64": as_base64(data), "close": close}
        await self._transport.send(Request("POST", f"{self._path}/input", body))

    async def kill(self, signal: int = 9) -> None:
        await self._transport.send(Request("DELETE", self._path, query={"signal": int(signal)}))


class AsyncCommandStream(AsyncCommand):
    """Iterate over it for the output as it comes."""

    def __init__(
        self,
        events: AsyncGenerator[tuple[str, Any], None],
        transport: AsyncTransport,
        session_path: str,
        pid: int,
    ) -> None:
        super().__init__(transport, session_path, pid)
        self._events = events
        self._result: CommandResult | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output:
        async for name, data in self._events:
            if name == "connected":  # only the end of its output is kept, so its place is lost
                raise ConnectionLost(f"lost the output of command {self.pid}; follow it again")
            if name == "exit":
                self._result = CommandResult.model_validate(data)
            elif name in ("stdout", "stderr"):
                return Output(data["text"], name == "stderr")
        raise StopAsyncIteration

    async def wait(self) -> CommandResult:
        """Its output is then only what was not yet streamed."""
        rest: dict[bool, list[str]] = {False: [], True: []}
        async for output in self:
            rest[output.is_stderr].append(output.text)
        if not self._result:
            raise InvalidRequest("this stream was closed early; call wait() inside its `with`")
        outputs = {"stdout": "".join(rest[False]), "stderr": "".join(rest[True])}
        return self._result.model_copy(update=outputs)


@asynccontextmanager
async def command_stream(
    transport: AsyncTransport, session_path: str, request: Request
) -> AsyncIterator[AsyncCommandStream]:
    async with aclosing(transport.events(request, "exit")) as events:
        yield AsyncCommandStream(events, transport, session_path, (await started(events))["pid"])

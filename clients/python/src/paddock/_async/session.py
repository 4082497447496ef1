"""One sandbox's variables, files and processes."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any, Self, Unpack

from .._protocol import API, Request, segment
from ..options import CellOptions, CommandOptions
from ..records import (
    Checkpoint,
    Context,
    MadeFiles,
    Packages,
    Preview,
    RunningCommand,
    SessionInfo,
    Token,
)
from ..results import CommandResult, Execution
from .cells import AsyncCell, own_cell
from .commands import AsyncCommand, AsyncCommandStream, command_stream
from .files import AsyncFiles
from .transport import AsyncTransport, cleaning_up


class AsyncSession:
    """Leaving its `with` ends it, unless it has a name: that one is kept until `end()`."""

    def __init__(self, transport: AsyncTransport, info: SessionInfo) -> None:
        self.id = info.id
        self.info = info
        """As of the last call that gave it; see `refresh()`."""
        self._transport, self._path = transport, f"{API}/sessions/{segment(info.id)}"
        self.files = AsyncFiles(transport, self._path)

    def __repr__(self) -> str:
        return f"<Paddock session {self.info.name or self.id}: {self.info.state}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self.info.name:
            with cleaning_up():
                await self.end()

    def _request(self, method: str, route: str, /, **body: Any) -> Request:
        return Request(method, self._path + route, body or None)

    # Cells

    async def run(
        self, code: str, *, idempotency_key: str | None = None, **options: Unpack[CellOptions]
    ) -> Execution:
        """Runs a cell exactly once. To cancel the call, or to press Ctrl-C, interrupts it."""
        async with self.stream(code, idempotency_key=idempotency_key, **options) as cell:
            return await cell.wait()

    @asynccontextmanager
    async def stream(
        self,
        code: str,
        *,
        accepts_input: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[CellOptions],
    ) -> AsyncIterator[AsyncCell]:
        """Starts a cell. It is interrupted if the block is left before it ends."""
        request = self._request(
            "POST", "/executions", code=code, accepts_input=accepts_input, **options
        )
        async with own_cell(self._transport, self._path, request.once(idempotency_key)) as cell:
            yield cell

    @asynccontextmanager
    async def follow(self, execution: str) -> AsyncIterator[AsyncCell]:
        """A running or recent cell, from its start. It runs on when the block is left."""
        request = self._request("GET", f"/executions/{segment(execution)}")
        async with aclosing(self._transport.events(request, "execution")) as events:
            yield AsyncCell(events, self._transport, self._path, execution)

    async def execution(self, id: str) -> Execution:
        request = self._request("GET", f"/executions/{segment(id)}")
        return await self._transport.one(Execution, request)

    async def made_files(self, execution: str, *, after: str | None = None) -> MadeFiles:
        """A page of the files that a cell made, for when its own list was cut."""
        route = f"{self._path}/executions/{segment(execution)}/files"
        return await self._transport.one(MadeFiles, Request("GET", route, query={"after": after}))

    async def packages(self) -> Packages:
        return await self._transport.one(Packages, self._request("GET", "/packages"))

    async def plotly_script(self) -> bytes:
        """The image's plotly.js, for a page of your own that draws its figures."""
        return await self._transport.send(self._request("GET", "/plotly.js"))

    # Contexts

    async def create_context(
        self, language: str | None = None, *, folder: str | None = None
    ) -> Context:
        request = self._request("POST", "/contexts", language=language, folder=folder)
        return await self._transport.one(Context, request)

    async def contexts(self) -> list[Context]:
        return await self._transport.many(Context, "contexts", self._request("GET", "/contexts"))

    async def remove_context(self, context: str) -> None:
        await self._transport.send(self._request("DELETE", f"/contexts/{segment(context)}"))

    async def interrupt(self, context: str | None = None) -> None:
        await self._transport.send(self._request("POST", f"{_within(context)}/interrupt"))

    async def restart(self, context: str | None = None) -> None:
        """Variables are lost, and files are kept."""
        await self._transport.send(self._request("POST", f"{_within(context)}/restart"))

    # Commands

    async def run_command(self, command: str, **options: Unpack[CommandOptions]) -> CommandResult:
        request = self._request("POST", "/commands", command=command, **options)
        return await self._transport.one(CommandResult, request)

    @asynccontextmanager
    async def stream_command(
        self, command: str, *, accepts_input: bool = False, **options: Unpack[CommandOptions]
    ) -> AsyncIterator[AsyncCommandStream]:
        """It is killed if the block is left before it ends."""
        request = self._request(
            "POST", "/commands", command=command, accepts_input=accepts_input, **options
        )
        async with command_stream(self._transport, self._path, request) as stream:
            yield stream

    async def start_command(
        self, command: str, *, accepts_input: bool = False, **options: Unpack[CommandOptions]
    ) -> AsyncCommand:
        """In the background."""
        body = {"command": command, "background": True, "accepts_input": accepts_input, **options}
        started = await self._transport.json(self._request("POST", "/commands", **body))
        return self.command(started["pid"])

    def command(self, pid: int) -> AsyncCommand:
        return AsyncCommand(self._transport, self._path, pid)

    async def commands(self) -> list[RunningCommand]:
        request = self._request("GET", "/commands")
        return await self._transport.many(RunningCommand, "commands", request)

    # Its life

    async def _update(self, request: Request) -> SessionInfo:
        request.repeatable = True
        self.info = await self._transport.one(SessionInfo, request)
        return self.info

    async def refresh(self) -> SessionInfo:
        return await self._update(self._request("GET", ""))

    async def extend(self, ttl_s: int) -> SessionInfo:
        """It ends that long from now."""
        return await self._update(self._request("PATCH", "", ttl_s=ttl_s))

    async def pause(self) -> SessionInfo:
        return await self._update(self._request("POST", "/pause"))

    async def resume(self, ttl_s: int | None = None) -> SessionInfo:
        return await self._update(self._request("POST", "/resume", ttl_s=ttl_s))

    async def sleep(self) -> SessionInfo:
        """Saves it and frees its sandbox. Any use wakes it."""
        return await self._update(self._request("POST", "/sleep"))

    async def end(self) -> None:
        """What was saved of it goes too."""
        await self._transport.send(Request("DELETE", self._path, repeatable=True))

    # Copies and sharing

    async def fork(self, count: int = 1, *, ttl_s: int | None = None) -> list["AsyncSession"]:
        request = self._request("POST", "/fork", count=count, ttl_s=ttl_s)
        copies = await self._transport.many(SessionInfo, "sessions", request)
        return [AsyncSession(self._transport, info) for info in copies]

    async def checkpoint(self, name: str | None = None) -> Checkpoint:
        request = self._request("POST", "/checkpoints", name=name)
        return await self._transport.one(Checkpoint, request)

    async def create_token(self, *, ttl_s: int | None = None) -> Token:
        """An `api_key` that opens only this session."""
        return await self._transport.one(Token, self._request("POST", "/tokens", ttl_s=ttl_s))

    async def create_preview(
        self, port: int, *, public: bool = False, ttl_s: int | None = None
    ) -> Preview:
        """A URL for a web server in the sandbox."""
        request = self._request("POST", "/previews", port=port, public=public, ttl_s=ttl_s)
        return await self._transport.one(Preview, request)

    async def revoke_previews(self) -> None:
        await self._transport.send(self._request("DELETE", "/previews"))


def _within(context: str | None) -> str:
    return "" if context is None else f"/contexts/{segment(context)}"

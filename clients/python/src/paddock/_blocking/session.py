# Made by scripts/twin from ../_async. Edit that.
"""One sandbox's variables, files and processes."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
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
from .cells import Cell, own_cell
from .commands import Command, CommandStream, command_stream
from .files import Files
from .transport import Transport, cleaning_up


class Session:
    """Leaving its `with` ends it, unless it has a name: that one is kept until `end()`."""

    def __init__(self, transport: Transport, info: SessionInfo) -> None:
        self.id = info.id
        self.info = info
        """As of the last call that gave it; see `refresh()`."""
        self._transport, self._path = transport, f"{API}/sessions/{segment(info.id)}"
        self.files = Files(transport, self._path)

    def __repr__(self) -> str:
        return f"<Paddock session {self.info.name or self.id}: {self.info.state}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.info.name:
            with cleaning_up():
                self.end()

    def _request(self, method: str, route: str, /, **body: Any) -> Request:
        return Request(method, self._path + route, body or None)

    # Cells

    def run(
        self, code: str, *, idempotency_key: str | None = None, **options: Unpack[CellOptions]
    ) -> Execution:
        """Runs a cell exactly once. To cancel the call, or to press Ctrl-C, interrupts it."""
        with self.stream(code, idempotency_key=idempotency_key, **options) as cell:
            return cell.wait()

    @contextmanager
    def stream(
        self,
        code: str,
        *,
        accepts_input: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[CellOptions],
    ) -> Iterator[Cell]:
        """Starts a cell. It is interrupted if the block is left before it ends."""
        request = self._request(
            "POST", "/executions", code=code, accepts_input=accepts_input, **options
        )
        with own_cell(self._transport, self._path, request.once(idempotency_key)) as cell:
            yield cell

    @contextmanager
    def follow(self, execution: str) -> Iterator[Cell]:
        """A running or recent cell, from its start. It runs on when the block is left."""
        request = self._request("GET", f"/executions/{segment(execution)}")
        with closing(self._transport.events(request, "execution")) as events:
            yield Cell(events, self._transport, self._path, execution)

    def execution(self, id: str) -> Execution:
        request = self._request("GET", f"/executions/{segment(id)}")
        return self._transport.one(Execution, request)

    def made_files(self, execution: str, *, after: str | None = None) -> MadeFiles:
        """A page of the files that a cell made, for when its own list was cut."""
        route = f"{self._path}/executions/{segment(execution)}/files"
        return self._transport.one(MadeFiles, Request("GET", route, query={"after": after}))

    def packages(self) -> Packages:
        return self._transport.one(Packages, self._request("GET", "/packages"))

    def plotly_script(self) -> bytes:
        """The image's plotly.js, for a page of your own that draws its figures."""
        return self._transport.send(self._request("GET", "/plotly.js"))

    # Contexts

    def create_context(self, language: str | None = None, *, folder: str | None = None) -> Context:
        request = self._request("POST", "/contexts", language=language, folder=folder)
        return self._transport.one(Context, request)

    def contexts(self) -> list[Context]:
        return self._transport.many(Context, "contexts", self._request("GET", "/contexts"))

    def remove_context(self, context: str) -> None:
        self._transport.send(self._request("DELETE", f"/contexts/{segment(context)}"))

    def interrupt(self, context: str | None = None) -> None:
        self._transport.send(self._request("POST", f"{_within(context)}/interrupt"))

    def restart(self, context: str | None = None) -> None:
        """Variables are lost, and files are kept."""
        self._transport.send(self._request("POST", f"{_within(context)}/restart"))

    # Commands

    def run_command(self, command: str, **options: Unpack[CommandOptions]) -> CommandResult:
        request = self._request("POST", "/commands", command=command, **options)
        return self._transport.one(CommandResult, request)

    @contextmanager
    def stream_command(
        self, command: str, *, accepts_input: bool = False, **options: Unpack[CommandOptions]
    ) -> Iterator[CommandStream]:
        """It is killed if the block is left before it ends."""
        request = self._request(
            "POST", "/commands", command=command, accepts_input=accepts_input, **options
        )
        with command_stream(self._transport, self._path, request) as stream:
            yield stream

    def start_command(
        self, command: str, *, accepts_input: bool = False, **options: Unpack[CommandOptions]
    ) -> Command:
        """In the background."""
        body = {"command": command, "background": True, "accepts_input": accepts_input, **options}
        started = self._transport.json(self._request("POST", "/commands", **body))
        return self.command(started["pid"])

    def command(self, pid: int) -> Command:
        return Command(self._transport, self._path, pid)

    def commands(self) -> list[RunningCommand]:
        request = self._request("GET", "/commands")
        return self._transport.many(RunningCommand, "commands", request)

    # Its life

    def _update(self, request: Request) -> SessionInfo:
        request.repeatable = True
        self.info = self._transport.one(SessionInfo, request)
        return self.info

    def refresh(self) -> SessionInfo:
        return self._update(self._request("GET", ""))

    def extend(self, ttl_s: int) -> SessionInfo:
        """It ends that long from now."""
        return self._update(self._request("PATCH", "", ttl_s=ttl_s))

    def pause(self) -> SessionInfo:
        return self._update(self._request("POST", "/pause"))

    def resume(self, ttl_s: int | None = None) -> SessionInfo:
        return self._update(self._request("POST", "/resume", ttl_s=ttl_s))

    def sleep(self) -> SessionInfo:
        """Saves it and frees its sandbox. Any use wakes it."""
        return self._update(self._request("POST", "/sleep"))

    def end(self) -> None:
        """What was saved of it goes too."""
        self._transport.send(Request("DELETE", self._path, repeatable=True))

    # Copies and sharing

    def fork(self, count: int = 1, *, ttl_s: int | None = None) -> list["Session"]:
        request = self._request("POST", "/fork", count=count, ttl_s=ttl_s)
        copies = self._transport.many(SessionInfo, "sessions", request)
        return [Session(self._transport, info) for info in copies]

    def checkpoint(self, name: str | None = None) -> Checkpoint:
        request = self._request("POST", "/checkpoints", name=name)
        return self._transport.one(Checkpoint, request)

    def create_token(self, *, ttl_s: int | None = None) -> Token:
        """An `api_key` that opens only this session."""
        return self._transport.one(Token, self._request("POST", "/tokens", ttl_s=ttl_s))

    def create_preview(
        self, port: int, *, public: bool = False, ttl_s: int | None = None
    ) -> Preview:
        """A URL for a web server in the sandbox."""
        request = self._request("POST", "/previews", port=port, public=public, ttl_s=ttl_s)
        return self._transport.one(Preview, request)

    def revoke_previews(self) -> None:
        self._transport.send(self._request("DELETE", "/previews"))


def _within(context: str | None) -> str:
    return "" if context is None else f"/contexts/{segment(context)}"

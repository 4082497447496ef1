"""A connection to one daemon."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import date
from typing import Any, Literal, Self, Unpack

import httpx

from .._credentials import connection_settings
from .._protocol import API, Request, case_field, content_field, segment
from ..options import Case, Content, Filters, ProgramOptions, RunOptions, SessionOptions
from ..records import Checkpoint, Health, Identity, Policy, SessionInfo
from ..results import CaseResult, Execution
from .admin import AsyncAdmin
from .cells import AsyncStream
from .session import AsyncSession
from .transport import AsyncTransport


class AsyncClient:
    """What is left out comes from PADDOCK_URL, PADDOCK_API_KEY and PADDOCK_CA_FILE, or else from
    `agentctl login`. `http_options` go to httpx."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        ca_file: str | None = None,
        retries: int = 4,
        http_options: Mapping[str, Any] | None = None,
    ) -> None:
        settings, given = connection_settings(url, api_key, ca_file), dict(http_options or {})
        settings["headers"].update(given.pop("headers", {}))
        self._transport = AsyncTransport(httpx.AsyncClient(**settings | given), retries)
        self.admin = AsyncAdmin(self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Its sessions live on."""
        await self._transport.http.aclose()

    # In a sandbox of its own

    async def run(
        self, code: str, *, idempotency_key: str | None = None, **options: Unpack[RunOptions]
    ) -> Execution:
        """Runs one cell, exactly once."""
        request = Request("POST", f"{API}/run", {"code": code, **options})
        return await self._transport.one(Execution, request.once(idempotency_key))

    @asynccontextmanager
    async def stream(self, code: str, **options: Unpack[RunOptions]) -> AsyncIterator[AsyncStream]:
        """The same, as it happens. It ends with the block, or with its connection."""
        request = Request("POST", f"{API}/run", {"code": code, **options})
        async with aclosing(self._transport.events(request, "execution")) as events:
            stream = AsyncStream(events)
            await anext(events)  # which sends it
            yield stream

    async def run_program(
        self,
        code: Content,
        cases: Sequence[Case] = ({},),
        *,
        files: Mapping[str, Content] | None = None,
        **options: Unpack[ProgramOptions],
    ) -> list[CaseResult]:
        """Runs a script as `python FILE` would, once for each case."""
        body = {
            "code": content_field(code),
            "cases": [case_field(case) for case in cases],
            "files": {path: content_field(content) for path, content in (files or {}).items()},
            **options,
        }
        request = Request("POST", f"{API}/programs", body)
        return await self._transport.many(CaseResult, "results", request)

    # Sessions

    async def session(
        self,
        name: str | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> AsyncSession:
        """A new session, or the one that has this name. A named one is saved."""
        request = Request("POST", f"{API}/sessions", {"name": name, **options})
        info = await self._transport.one(SessionInfo, request.once(idempotency_key))
        return AsyncSession(self._transport, info)

    async def get_session(self, id: str) -> AsyncSession:
        request = Request("GET", f"{API}/sessions/{segment(id)}")
        return AsyncSession(self._transport, await self._transport.one(SessionInfo, request))

    async def sessions(
        self,
        *,
        state: Literal["live", "running", "paused", "asleep", "ended", "all"] = "live",
        policy: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: date | None = None,
        **filters: Unpack[Filters],
    ) -> list[AsyncSession]:
        pairs = [f"{name}:{value}" for name, value in (labels or {}).items()]
        query = {"state": state, "policy": policy, "label": pairs, "since": since, **filters}
        request = Request("GET", f"{API}/sessions", query=query)
        found = await self._transport.many(SessionInfo, "sessions", request)
        return [AsyncSession(self._transport, info) for info in found]

    async def checkpoints(
        self, *, session: str | None = None, **filters: Unpack[Filters]
    ) -> list[Checkpoint]:
        request = Request("GET", f"{API}/checkpoints", query={"session": session, **filters})
        return await self._transport.many(Checkpoint, "checkpoints", request)

    async def get_checkpoint(self, id_or_name: str) -> Checkpoint:
        request = Request("GET", f"{API}/checkpoints/{segment(id_or_name)}")
        return await self._transport.one(Checkpoint, request)

    async def delete_checkpoint(self, id_or_name: str) -> None:
        await self._transport.send(Request("DELETE", f"{API}/checkpoints/{segment(id_or_name)}"))

    # The daemon

    async def policies(self) -> list[Policy]:
        """Those that the key may use. The first is its default."""
        return await self._transport.many(Policy, "policies", Request("GET", f"{API}/policies"))

    async def whoami(self) -> Identity:
        return await self._transport.one(Identity, Request("GET", f"{API}/whoami"))

    async def health(self) -> Health:
        return await self._transport.one(Health, Request("GET", "/healthz"))

    async def ready(self) -> Health:
        """Raises Unavailable, with the reason, unless a new session could be had."""
        return await self._transport.one(Health, Request("GET", "/readyz"))

    async def openapi(self) -> dict[str, Any]:
        return dict(await self._transport.json(Request("GET", f"{API}/openapi.json")))

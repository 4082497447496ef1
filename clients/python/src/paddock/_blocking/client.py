# Made by scripts/twin from ../_async. Edit that.
"""A connection to one daemon."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from typing import Any, Literal, Self, Unpack

import httpx

from .._credentials import connection_settings
from .._protocol import API, Request, case_field, content_field, segment
from ..options import Case, Content, Filters, ProgramOptions, RunOptions, SessionOptions
from ..records import Checkpoint, Health, Identity, Policy, SessionInfo
from ..results import CaseResult, Execution
from .admin import Admin
from .cells import Stream
from .session import Session
from .transport import Transport


class Client:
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
        self._transport = Transport(httpx.Client(**settings | given), retries)
        self.admin = Admin(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Its sessions live on."""
        self._transport.http.close()

    # In a sandbox of its own

    def run(
        self, code: str, *, idempotency_key: str | None = None, **options: Unpack[RunOptions]
    ) -> Execution:
        """Runs one cell, exactly once."""
        request = Request("POST", f"{API}/run", {"code": code, **options})
        return self._transport.one(Execution, request.once(idempotency_key))

    @contextmanager
    def stream(self, code: str, **options: Unpack[RunOptions]) -> Iterator[Stream]:
        """The same, as it happens. It ends with the block, or with its connection."""
        request = Request("POST", f"{API}/run", {"code": code, **options})
        with closing(self._transport.events(request, "execution")) as events:
            stream = Stream(events)
            next(events)  # which sends it
            yield stream

    def run_program(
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
        return self._transport.many(CaseResult, "results", request)

    # Sessions

    def session(
        self,
        name: str | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """A new session, or the one that has this name. A named one is saved."""
        request = Request("POST", f"{API}/sessions", {"name": name, **options})
        info = self._transport.one(SessionInfo, request.once(idempotency_key))
        return Session(self._transport, info)

    def get_session(self, id: str) -> Session:
        request = Request("GET", f"{API}/sessions/{segment(id)}")
        return Session(self._transport, self._transport.one(SessionInfo, request))

    def sessions(
        self,
        *,
        state: Literal["live", "running", "paused", "asleep", "ended", "all"] = "live",
        policy: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: date | None = None,
        **filters: Unpack[Filters],
    ) -> list[Session]:
        pairs = [f"{name}:{value}" for name, value in (labels or {}).items()]
        query = {"state": state, "policy": policy, "label": pairs, "since": since, **filters}
        request = Request("GET", f"{API}/sessions", query=query)
        found = self._transport.many(SessionInfo, "sessions", request)
        return [Session(self._transport, info) for info in found]

    def checkpoints(
        self, *, session: str | None = None, **filters: Unpack[Filters]
    ) -> list[Checkpoint]:
        request = Request("GET", f"{API}/checkpoints", query={"session": session, **filters})
        return self._transport.many(Checkpoint, "checkpoints", request)

    def get_checkpoint(self, id_or_name: str) -> Checkpoint:
        request = Request("GET", f"{API}/checkpoints/{segment(id_or_name)}")
        return self._transport.one(Checkpoint, request)

    def delete_checkpoint(self, id_or_name: str) -> None:
        self._transport.send(Request("DELETE", f"{API}/checkpoints/{segment(id_or_name)}"))

    # The daemon

    def policies(self) -> list[Policy]:
        """Those that the key may use. The first is its default."""
        return self._transport.many(Policy, "policies", Request("GET", f"{API}/policies"))

    def whoami(self) -> Identity:
        return self._transport.one(Identity, Request("GET", f"{API}/whoami"))

    def health(self) -> Health:
        return self._transport.one(Health, Request("GET", "/healthz"))

    def ready(self) -> Health:
        """Raises Unavailable, with the reason, unless a new session could be had."""
        return self._transport.one(Health, Request("GET", "/readyz"))

    def openapi(self) -> dict[str, Any]:
        return dict(self._transport.json(Request("GET", f"{API}/openapi.json")))

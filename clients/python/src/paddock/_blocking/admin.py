# Made by scripts/twin from ../_async. Edit that.
"""What needs an operator's key."""

from datetime import date
from typing import Literal, Unpack

from .._protocol import API, Request, segment
from ..options import KeyOptions
from ..records import AuditEvent, Key, PoolReport, UsageReport
from .transport import Transport

ADMIN = f"{API}/admin"


class Admin:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def pools(self) -> PoolReport:
        return self._transport.one(PoolReport, Request("GET", f"{ADMIN}/pools"))

    def drain(self, policy: str) -> int:
        """Replaces a policy's warm sandboxes. Returns how many were removed."""
        request = Request("POST", f"{ADMIN}/pools/{segment(policy)}/drain")
        return int((self._transport.json(request))["removed"])

    def reload(self) -> dict[str, int]:
        """Returns how many `policies` and `tenants` there are now."""
        return dict(self._transport.json(Request("POST", f"{ADMIN}/reload", repeatable=True)))

    def create_key(self, tenant: str | None, **options: Unpack[KeyOptions]) -> Key:
        """With no tenant and `read_only`, it is an operator's key that only reads."""
        request = Request("POST", f"{ADMIN}/keys", {"tenant": tenant, **options})
        return self._transport.one(Key, request)

    def keys(self) -> list[Key]:
        return self._transport.many(Key, "keys", Request("GET", f"{ADMIN}/keys"))

    def revoke_key(self, id: str) -> None:
        self._transport.send(Request("DELETE", f"{ADMIN}/keys/{segment(id)}"))

    def audit(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        session: str | None = None,
        action: str | None = None,
        since: date | None = None,
        after: int | None = None,
        limit: int = 100,
    ) -> list[AuditEvent]:
        """The latest `limit` events, or those that follow the id `after`."""
        query = {"tenant": tenant, "user": user, "session": session, "action": action}
        page = {"since": since, "after": after, "limit": limit}
        request = Request("GET", f"{ADMIN}/audit", query=query | page)
        return self._transport.many(AuditEvent, "events", request)

    def usage(
        self,
        *,
        tenant: str | None = None,
        user: str | None = None,
        since: date | None = None,
        until: date | None = None,
        by: Literal["tenant", "day", "user"] | None = None,
    ) -> UsageReport:
        query = {"tenant": tenant, "user": user, "since": since, "until": until, "by": by}
        return self._transport.one(UsageReport, Request("GET", f"{ADMIN}/usage", query=query))

    def metrics(self) -> str:
        """In Prometheus's text format."""
        return (self._transport.send(Request("GET", "/metrics"))).decode()

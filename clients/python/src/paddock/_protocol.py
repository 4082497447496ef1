"""The native API on the wire, and when a request may be sent again. Nothing here waits."""

import base64
import json
import random
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

import httpx

from . import errors
from .options import Case, Content

API = "/api/v1"
LONGEST_PAUSE_S = 30


@dataclass
class Request:
    method: str
    path: str
    body: Mapping[str, Any] | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    content: Callable[[], Any] | None = None
    """Gives a raw body, afresh for each attempt."""
    repeatable: bool = False
    """To send it twice does no more than to send it once. Every GET is so."""

    def once(self, key: str | None) -> "Request":
        """Makes it repeatable, by an idempotency key."""
        self.headers["Idempotency-Key"] = str(uuid.uuid4()) if key is None else key
        self.repeatable = True
        return self

    def arguments(self) -> dict[str, Any]:
        query = {name: _query_value(v) for name, v in self.query.items() if v is not None}
        arguments = {"method": self.method, "url": self.path, "params": query}
        if self.content:
            return {**arguments, "headers": self.headers, "content": self.content()}
        if self.body is None:
            return {**arguments, "headers": self.headers}
        body = {name: value for name, value in self.body.items() if value is not None}
        headers = {**self.headers, "Content-Type": "application/json"}
        return {**arguments, "headers": headers, "content": json.dumps(body, default=_as_object)}


def _as_object(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__}; pass a str")


def _query_value(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone().isoformat(timespec="seconds")
    return value.isoformat() if isinstance(value, date) else value


def segment(text: object) -> str:
    """Dots too are escaped, or ".." would lead to another route."""
    return quote(str(text), safe="").replace("..", "%2E%2E") if text != "." else "%2E"


def as_bytes(content: Content) -> bytes:
    """httpx would take None as nothing, and an open file as nothing at a second attempt."""
    if not isinstance(content, str | bytes | bytearray | memoryview):
        raise TypeError(f"content must be str or bytes, not {type(content).__name__}")
    return content.encode() if isinstance(content, str) else bytes(content)


def as_base64(content: Content) -> str:
    return base64.b64encode(as_bytes(content)).decode()


def content_field(content: Content | None) -> object:
    return content if isinstance(content, str | None) else {"base64": as_base64(content)}


def case_field(case: Case) -> object:
    if not isinstance(case, Mapping):
        raise TypeError('cases must be a list of dicts, such as [{"stdin": "1 2"}]')
    return {**case, "stdin": content_field(case.get("stdin"))}


def error_from(document: Any) -> errors.PaddockError:
    code, message = document["error"]["code"], document["error"]["message"]
    kinds = errors.PaddockError.__subclasses__()
    error = next((kind for kind in kinds if kind.code == code), errors.PaddockError)(message)
    error.code = code
    return error


def refusal(response: httpx.Response) -> errors.PaddockError:
    try:
        error = error_from(response.json())
    except (ValueError, LookupError, TypeError):  # a proxy's own page
        kind = errors.Unavailable if 502 <= response.status_code <= 504 else errors.PaddockError
        error = kind(
            f"{response.url} answered {response.status_code}, and not as Paddock does: "
            f"{response.text[:200]!r}; check the URL and any proxy"
        )
    with suppress(KeyError, ValueError):
        error.retry_after_s = float(response.headers["Retry-After"])
    return error


@contextmanager
def own_errors(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise errors.Unreachable(
            f"cannot reach {url}: {error}; start paddockd, or check PADDOCK_URL"
        ) from error
    except httpx.LocalProtocolError as error:
        raise errors.InvalidRequest(f"the request cannot be sent: {error}") from error
    except httpx.TransportError as error:
        raise errors.ConnectionLost(f"lost the connection to {url}: {error!r}") from error


class Attempts:
    def __init__(self, request: Request, retries: int) -> None:
        self._is_repeatable = request.repeatable or request.method == "GET"
        self._retries, self._failures = retries, 0

    def pause_after(self, error: errors.PaddockError) -> float:
        """Seconds to wait before the next one. Raises the error if there is to be none."""
        may_pass = isinstance(error, errors.Unavailable | errors.LimitReached)
        is_safe = self._is_repeatable or isinstance(error, errors.Unreachable)
        advice = error.retry_after_s or 0
        if (
            not (may_pass and is_safe)
            or self._failures >= self._retries
            or advice > LONGEST_PAUSE_S
        ):
            raise error
        self._failures += 1
        return max(advice, min(0.25 * 2.0**self._failures, 8)) * random.uniform(1, 1.25)


class EventReader:
    """httpx's own line reader also splits at U+2028 and its kin, which output may hold."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._name = ""

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            kind, _, value = (self._unfinished + end).partition(b": ")
            self._unfinished.clear()
            if kind == b"event":
                self._name = value.decode()
            elif kind == b"data":
                yield self._name, json.loads(value)
        self._unfinished += rest

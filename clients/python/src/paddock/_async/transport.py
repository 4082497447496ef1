"""Sends requests, again when that is safe."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any, TypeVar

import httpx
from anyio import fail_after, sleep
from pydantic import BaseModel

from .._protocol import Attempts, EventReader, Request, error_from, own_errors, refusal
from ..errors import ConnectionLost, PaddockError

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


class AsyncTransport:
    def __init__(self, http: httpx.AsyncClient, retries: int) -> None:
        self.http, self._retries = http, retries

    @asynccontextmanager
    async def _exchange(self, request: Request) -> AsyncIterator[httpx.Response]:
        with own_errors(self.http.base_url):
            async with self.http.stream(**request.arguments()) as response:
                if not response.is_success:
                    await response.aread()
                    raise refusal(response)
                yield response

    async def read(self, request: Request, take: Callable[[httpx.Response], Awaitable[T]]) -> T:
        """`take` reads the body, and may have to start again."""
        attempts = Attempts(request, self._retries)
        while True:
            try:
                async with self._exchange(request) as response:
                    return await take(response)
            except PaddockError as error:
                await sleep(attempts.pause_after(error))

    async def send(self, request: Request) -> bytes:
        return await self.read(request, httpx.Response.aread)

    async def json(self, request: Request) -> Any:
        return await self.read(request, document_of)

    async def one(self, model: type[Model], request: Request) -> Model:
        return model.model_validate(await self.json(request))

    async def many(self, model: type[Model], name: str, request: Request) -> list[Model]:
        """All the pages of a list."""
        found: list[Model] = []
        while True:
            page = await self.json(request)
            found += map(model.model_validate, page[name])
            if not page.get("next_cursor"):
                return found
            request.query = {**request.query, "cursor": page["next_cursor"]}

    async def events(self, request: Request, last: str) -> AsyncGenerator[tuple[str, Any], None]:
        """Up to the one named `last`. Each attempt begins with "connected"."""
        request.headers["Accept"] = "text/event-stream"
        attempts = Attempts(request, self._retries)
        while True:
            try:
                async with self._exchange(request) as response:
                    yield "connected", None
                    reader, ending = EventReader(), None
                    async for chunk in response.aiter_bytes():
                        for name, data in reader.feed(chunk):
                            if name == "error":
                                raise error_from(data)
                            if name == last:
                                ending = data
                            else:
                                yield name, data
                if ending is None:
                    raise ConnectionLost(f"the events from {response.url} ended early")
                yield last, ending  # only now, so that the connection is kept for another request
                return
            except PaddockError as error:
                await sleep(attempts.pause_after(error))


def cleaning_up() -> AbstractContextManager[object]:
    """Lets a last request out of a cancelled scope of anyio, which would stop every wait."""
    return fail_after(60, shield=True)


async def document_of(response: httpx.Response) -> Any:
    await response.aread()
    try:
        return response.json()
    except ValueError:
        raise refusal(response) from None

# Made by scripts/twin from ../_async. Edit that.
"""Sends requests, again when that is safe."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import sleep
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from .._protocol import Attempts, EventReader, Request, error_from, own_errors, refusal
from ..errors import ConnectionLost, PaddockError

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


class Transport:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self._retries = http, retries

    @contextmanager
    def _exchange(self, request: Request) -> Iterator[httpx.Response]:
        with own_errors(self.http.base_url):
            with self.http.stream(**request.arguments()) as response:
                if not response.is_success:
                    response.read()
                    raise refusal(response)
                yield response

    def read(self, request: Request, take: Callable[[httpx.Response], T]) -> T:
        """`take` reads the body, and may have to start again."""
        attempts = Attempts(request, self._retries)
        while True:
            try:
                with self._exchange(request) as response:
                    return take(response)
            except PaddockError as error:
                sleep(attempts.pause_after(error))

    def send(self, request: Request) -> bytes:
        return self.read(request, httpx.Response.read)

    def json(self, request: Request) -> Any:
        return self.read(request, document_of)

    def one(self, model: type[Model], request: Request) -> Model:
        return model.model_validate(self.json(request))

    def many(self, model: type[Model], name: str, request: Request) -> list[Model]:
        """All the pages of a list."""
        found: list[Model] = []
        while True:
            page = self.json(request)
            found += map(model.model_validate, page[name])
            if not page.get("next_cursor"):
                return found
            request.query = {**request.query, "cursor": page["next_cursor"]}

    def events(self, request: Request, last: str) -> Generator[tuple[str, Any], None, None]:
        """Up to the one named `last`. Each attempt begins with "connected"."""
        request.headers["Accept"] = "text/event-stream"
        attempts = Attempts(request, self._retries)
        while True:
            try:
                with self._exchange(request) as response:
                    yield "connected", None
                    reader, ending = EventReader(), None
                    for chunk in response.iter_bytes():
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
                sleep(attempts.pause_after(error))


def cleaning_up() -> AbstractContextManager[object]:
    """Lets a last request out of a cancelled scope of anyio, which would stop every wait."""
    return nullcontext()


def document_of(response: httpx.Response) -> Any:
    response.read()
    try:
        return response.json()
    except ValueError:
        raise refusal(response) from None

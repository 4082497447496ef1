"""A session's files. Paths start at /home/user. An upload lands whole or not at all."""

import uuid
from collections.abc import AsyncIterator
from os import PathLike
from pathlib import Path

import httpx
from anyio import open_file

from .._protocol import Request, as_bytes, segment
from ..errors import InvalidRequest
from ..options import Content
from ..records import Description, Listing, Thumbnail
from .transport import AsyncTransport, document_of

LocalPath = str | PathLike[str]
CHUNK = 256 << 10


class AsyncFiles:
    def __init__(self, transport: AsyncTransport, session_path: str) -> None:
        self._transport, self._session_path = transport, session_path

    def _at(self, route: str, path: str) -> str:
        return f"{self._session_path}/{route}" + (f"/{segment(path)}" if path else "")

    async def read(self, path: str) -> bytes:
        async def take(response: httpx.Response) -> bytes:
            return await _of_file(response, path).aread()

        return await self._transport.read(Request("GET", self._at("files", path)), take)

    async def write(self, path: str, content: Content) -> str:
        """Returns the file's absolute path."""
        request = Request("PUT", self._at("files", path), content=lambda: as_bytes(content))
        return await self._put(request)

    async def upload(self, source: LocalPath, path: str | None = None) -> str:
        """By default to its own name. Returns the file's absolute path."""
        return await self._upload(Path(source), self._at("files", path or Path(source).name))

    async def download(self, path: str, target: LocalPath) -> None:
        await self._download(self._at("files", path), path, Path(target))

    async def upload_archive(self, source: LocalPath, folder: str = "") -> str:
        """Unpacks a tar, plain or gzipped, into the folder."""
        return await self._upload(Path(source), self._at("archives", folder))

    async def download_archive(self, folder: str, target: LocalPath) -> None:
        """As a tar."""
        await self._download(self._at("archives", folder), folder, Path(target))

    async def list(self, folder: str = "") -> Listing:
        async def take(response: httpx.Response) -> Listing:
            if not _is_listing(response):
                raise InvalidRequest(f"{folder} is a file; use read()")
            return Listing.model_validate(await document_of(response))

        return await self._transport.read(Request("GET", self._at("files", folder)), take)

    async def remove(self, path: str) -> None:
        """A folder goes with all that is in it."""
        await self._transport.send(Request("DELETE", self._at("files", path)))

    async def describe(self, path: str) -> Description:
        """A data file's tables, and the pandas call that reads each."""
        request = Request("GET", self._at("descriptions", path))
        return await self._transport.one(Description, request)

    async def thumbnail(self, path: str) -> Thumbnail:
        """A PNG or a JPEG, small enough for a model."""
        return await self._transport.one(Thumbnail, Request("GET", self._at("thumbnails", path)))

    async def _put(self, request: Request) -> str:
        request.repeatable = True
        return str((await self._transport.json(request))["path"])

    async def _upload(self, source: Path, route: str) -> str:
        if not source.is_file():
            raise InvalidRequest(f"{source} is not a file here; for a folder, use upload_archive()")
        length = {"Content-Length": str(source.stat().st_size)}
        return await self._put(Request("PUT", route, headers=length, content=lambda: _read(source)))

    async def _download(self, route: str, path: str, target: Path) -> None:
        """The target changes only once all has come."""
        if target.is_dir():
            raise InvalidRequest(f"{target} is a folder here; name the file to make")
        if not target.parent.is_dir():
            raise InvalidRequest(f"there is no folder {target.parent} here; make it first")
        partial = target.with_name(f".{uuid.uuid4().hex}.part")

        async def take(response: httpx.Response) -> None:
            async with await open_file(partial, "wb") as file:
                async for chunk in _of_file(response, path).aiter_bytes():
                    await file.write(chunk)

        try:
            await self._transport.read(Request("GET", route), take)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


async def _read(source: Path) -> AsyncIterator[bytes]:
    async with await open_file(source, "rb") as file:
        while chunk := await file.read(CHUNK):
            yield chunk


def _is_listing(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Type", "").startswith("application/json"))


def _of_file(response: httpx.Response, path: str) -> httpx.Response:
    if _is_listing(response):
        raise InvalidRequest(f"{path or '.'} is a folder; use list() or download_archive()")
    return response

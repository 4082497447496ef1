# Made by scripts/twin from ../_async. Edit that.
"""A session's files. Paths start at /home/user. An upload lands whole or not at all."""

import uuid
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import httpx

from .._protocol import Request, as_bytes, segment
from ..errors import InvalidRequest
from ..options import Content
from ..records import Description, Listing, Thumbnail
from .transport import Transport, document_of

LocalPath = str | PathLike[str]
CHUNK = 256 << 10


class Files:
    def __init__(self, transport: Transport, session_path: str) -> None:
        self._transport, self._session_path = transport, session_path

    def _at(self, route: str, path: str) -> str:
        return f"{self._session_path}/{route}" + (f"/{segment(path)}" if path else "")

    def read(self, path: str) -> bytes:
        def take(response: httpx.Response) -> bytes:
            return _of_file(response, path).read()

        return self._transport.read(Request("GET", self._at("files", path)), take)

    def write(self, path: str, content: Content) -> str:
        """Returns the file's absolute path."""
        request = Request("PUT", self._at("files", path), content=lambda: as_bytes(content))
        return self._put(request)

    def upload(self, source: LocalPath, path: str | None = None) -> str:
        """By default to its own name. Returns the file's absolute path."""
        return self._upload(Path(source), self._at("files", path or Path(source).name))

    def download(self, path: str, target: LocalPath) -> None:
        self._download(self._at("files", path), path, Path(target))

    def upload_archive(self, source: LocalPath, folder: str = "") -> str:
        """Unpacks a tar, plain or gzipped, into the folder."""
        return self._upload(Path(source), self._at("archives", folder))

    def download_archive(self, folder: str, target: LocalPath) -> None:
        """As a tar."""
        self._download(self._at("archives", folder), folder, Path(target))

    def list(self, folder: str = "") -> Listing:
        def take(response: httpx.Response) -> Listing:
            if not _is_listing(response):
                raise InvalidRequest(f"{folder} is a file; use read()")
            return Listing.model_validate(document_of(response))

        return self._transport.read(Request("GET", self._at("files", folder)), take)

    def remove(self, path: str) -> None:
        """A folder goes with all that is in it."""
        self._transport.send(Request("DELETE", self._at("files", path)))

    def describe(self, path: str) -> Description:
        """A data file's tables, and the pandas call that reads each."""
        request = Request("GET", self._at("descriptions", path))
        return self._transport.one(Description, request)

    def thumbnail(self, path: str) -> Thumbnail:
        """A PNG or a JPEG, small enough for a model."""
        return self._transport.one(Thumbnail, Request("GET", self._at("thumbnails", path)))

    def _put(self, request: Request) -> str:
        request.repeatable = True
        return str((self._transport.json(request))["path"])

    def _upload(self, source: Path, route: str) -> str:
        if not source.is_file():
            raise InvalidRequest(f"{source} is not a file here; for a folder, use upload_archive()")
        length = {"Content-Length": str(source.stat().st_size)}
        return self._put(Request("PUT", route, headers=length, content=lambda: _read(source)))

    def _download(self, route: str, path: str, target: Path) -> None:
        """The target changes only once all has come."""
        if target.is_dir():
            raise InvalidRequest(f"{target} is a folder here; name the file to make")
        if not target.parent.is_dir():
            raise InvalidRequest(f"there is no folder {target.parent} here; make it first")
        partial = target.with_name(f".{uuid.uuid4().hex}.part")

        def take(response: httpx.Response) -> None:
            with open(partial, "wb") as file:
                for chunk in _of_file(response, path).iter_bytes():
                    file.write(chunk)

        try:
            self._transport.read(Request("GET", route), take)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _read(source: Path) -> Iterator[bytes]:
    with open(source, "rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk


def _is_listing(response: httpx.Response) -> bool:
    return bool(response.headers.get("Content-Type", "").startswith("application/json"))


def _of_file(response: httpx.Response, path: str) -> httpx.Response:
    if _is_listing(response):
        raise InvalidRequest(f"{path or '.'} is a folder; use list() or download_archive()")
    return response

"""Sends a cell's MIME bundles to the guest, within the cell's limit."""

import base64
import contextlib
import io
import itertools
import threading
from pathlib import Path
from typing import Any

from paddock_site import thumbnails

from . import interrupts, origins, streams
from .cell import Cell
from .channel import Channel, Kind, encode, plain

Bundle = dict[str, Any]

MAX_FILES = 100
NOTE_ROOM = 1024
# In base64. A cell's pictures should fit one MCP result, so each may take a share of what is left.
PICTURE_ROOM, PICTURE_SHARE, LEAST_PICTURE_ROOM = 880_000, 3, 24_000
BINARY = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}
BINARY["application/pdf"] = "pdf"
TEXT = {"text/html": "html", "text/markdown": "md", "text/latex": "tex", "image/svg+xml": "svg"}


class Results:
    def __init__(self) -> None:
        self.channel: Channel | None = None
        self.for_e2b = False
        self._lock = threading.RLock()
        self._open = False
        self._number = self._limit = self._room = self._files = self._picture_room = 0

    def begin(self, cell: Cell, number: int) -> None:
        self.for_e2b = cell["chart_data"]
        self._limit = self._room = cell["results_limit"]
        self._number, self._files = number, 0
        self._picture_room = PICTURE_ROOM
        self._open = True

    @property
    def dropped_any(self) -> bool:
        return self._files > MAX_FILES

    def end(self) -> None:
        with self._lock:
            self._open = False

    def publish(self, bundle: Bundle, main: bool = False) -> None:
        """Any thread may call this. In a forked child or between cells, it prints the text and
        saves any picture."""
        if self.channel is None or not bundle:
            return
        bundle = {str(mime): _for_json(str(mime), value) for mime, value in bundle.items()}
        if not self.channel.forked:
            with interrupts.deferred(), self._lock:
                if self._open:
                    if origins.earlier_cell():
                        print("displayed a result, which is among this cell's")
                    self._send(self.channel, bundle, main)
                    return
        lines = [bundle.get("text/plain", "")]
        for mime in bundle.keys() & BINARY.keys():
            self._files += 1
            fate = self._save(mime, bundle[mime]) if self._files <= MAX_FILES else "was dropped"
            lines.append(f"[Its {mime} {fate}.]")
        print("\n".join(lines))

    def _thumbnail(self, bundle: Bundle) -> Bundle:
        """The extra form that a large picture needs. E2B's clients have no use for one."""
        picture = bundle.get("image/png") or bundle.get("image/jpeg")
        if not picture or self.for_e2b:
            return {}
        room = max(self._picture_room // PICTURE_SHARE, LEAST_PICTURE_ROOM)
        try:
            file = io.BytesIO(base64.b64decode(picture))
            thumbnail = thumbnails.make(file, room) if thumbnails.is_needed(file, room) else None
        except Exception:  # a cell can call anything a picture; whoever shows it checks it again
            thumbnail = None
        self._picture_room -= len(thumbnail["base64"] if thumbnail else picture)
        return {thumbnails.MIME: thumbnail} if thumbnail else {}

    def _send(self, channel: Channel, bundle: Bundle, main: bool) -> None:
        body = encode({"main": main, "bundle": bundle | self._thumbnail(bundle)})
        if len(body) > self._room:
            body = encode({"main": main, "bundle": bundle})
        if len(body) > self._room:
            note = self._move_to_files(bundle)
            body = encode({"main": main, "bundle": bundle})
            if not note or len(body) > self._room:
                if note:
                    streams.warn(note)
                return
        self._room -= len(body)
        streams.flush()
        channel.send(Kind.RESULT, body)
        channel.receive(Kind.ACKNOWLEDGED)

    def _move_to_files(self, bundle: Bundle) -> str | None:
        """Takes out the largest forms until the rest fits, and says so in the bundle's text."""
        if self._files >= MAX_FILES:
            if self._files == MAX_FILES:
                streams.warn(f"[{MAX_FILES} results became files. Later ones are dropped.]")
            self._files += 1
            return None
        self._files += 1
        sizes = {mime: len(encode({mime: value})) for mime, value in bundle.items()}
        fates = []
        while sizes and sum(sizes.values()) + NOTE_ROOM > self._room:
            mime = max(sizes, key=sizes.__getitem__)
            del sizes[mime]
            fates.append(f"Its {mime} {self._save(mime, bundle.pop(mime))}.")
        note = f"[This result is over the limit of {self._limit:,} bytes a cell. {' '.join(fates)}]"
        bundle["text/plain"] = f"{bundle.get('text/plain', '')}\n{note}".lstrip()
        return note

    def _save(self, mime: str, value: Any) -> str:
        path = None
        try:
            if mime in BINARY:
                suffix, data = BINARY[mime], base64.b64decode(value)
            elif isinstance(value, str):
                suffix, data = TEXT.get(mime, "txt"), value.encode(errors="replace")
            else:
                suffix, data = "json", encode(value)
            folder = Path("/home/user/results")
            folder.mkdir(exist_ok=True)
            paths = (folder / f"cell-{self._number}-{n}.{suffix}" for n in itertools.count(1))
            path = next(path for path in paths if not path.exists())
            path.write_bytes(data)
        except (OSError, ValueError) as error:
            if path:
                with contextlib.suppress(OSError):
                    path.unlink()
            return f"could not be saved either: {error}"
        return f"is in {path}"


def _for_json(mime: str, value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        if mime.startswith("text/") or mime in TEXT:
            return value.decode(errors="replace")
        return base64.b64encode(value).decode()
    if mime in BINARY and isinstance(value, str):
        return value.replace("\n", "")
    return plain(value) if mime.endswith("json") else str(value)

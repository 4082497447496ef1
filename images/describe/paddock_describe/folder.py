"""Describes a folder by listing it, the upper levels first."""

import collections
import os
import sys

MAX_ENTRIES = 200


def listing(path: str) -> dict[str, object]:
    lines: list[str] = []
    waiting = collections.deque([path])
    while waiting and len(lines) <= MAX_ENTRIES:
        folder = waiting.popleft()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if folder == path:
                sys.exit(f"Cannot describe {path!r}: it cannot be read ({error.strerror}).")
            continue
        visible = [entry for entry in entries if not entry.name.startswith(".")]
        for entry in visible[: MAX_ENTRIES + 1]:
            lines.append(_line(entry))
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
    notes = [f"Only {MAX_ENTRIES} entries are listed."] if len(lines) > MAX_ENTRIES else []
    heading = f"{_printable(path)}: {'a folder' if lines else 'an empty folder'}"
    text = "\n".join([heading, *sorted(lines[:MAX_ENTRIES]), *notes])
    return {"path": path, "format": "folder", "tables": [], "notes": notes, "text": text}


def _line(entry: os.DirEntry[str]) -> str:
    name = _printable(entry.path)
    try:
        if entry.is_dir():
            return f"{name}/" + ("" if os.access(entry, os.R_OK) else " (cannot be read)")
        return f"{name} ({entry.stat().st_size:,} bytes)"
    except OSError as error:
        return f"{name} ({error.strerror})"


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)

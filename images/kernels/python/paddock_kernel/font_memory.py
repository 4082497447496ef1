"""Serves matplotlib's own fonts from memory, which a snapshot then shares.

FreeType reads a font a few bytes at a time: about 1,800 system calls for a first chart.
"""

import functools
import io
import os
import threading
from typing import Any

_lock = threading.Lock()


@functools.cache
def _contents(path: str) -> bytes:
    with io.FileIO(path) as file:
        return file.readall()


class _MemoryFile(io.BytesIO):
    name: str  # where matplotlib finds a font's path


def install(font_manager: Any) -> None:
    load, open_file = font_manager._get_font.__wrapped__, io.open

    def open_font(path: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(path, str) or "/mpl-data/fonts/ttf/" not in path:
            return open_file(path, *arguments, **options)
        file = _MemoryFile(_contents(path))
        file.name = path
        return file

    # Given a file object in place of a path, a font would lose its name, which PDFs need.
    @functools.lru_cache(64)
    def load_from_memory(*arguments: Any, **options: Any) -> Any:
        with _lock:
            vars(io)["open"] = open_font
            try:
                return load(*arguments, **options)
            finally:
                vars(io)["open"] = open_file

    font_manager._get_font = load_from_memory
    os.register_at_fork(after_in_child=load_from_memory.cache_clear)  # as matplotlib does

"""What a later save must know of an earlier one, to refer to its pieces."""

import contextlib
import marshal
import os
from typing import TypedDict

Span = tuple[int, int]
"""The index of a piece, and of the one after the last."""


class SavedVariables(TypedDict):
    span: Span
    generation: int  # the context's; it changes when the context loses its variables
    reported: list[str]  # the losses that a load has already named


class Notes(TypedDict):
    digests: list[bytes]  # of each piece
    runs: dict[bytes, Span]  # by the fingerprint of the files in them
    variables: dict[str, SavedVariables]  # by context


def empty() -> Notes:
    return {"digests": [], "runs": {}, "variables": {}}


def recall(descriptor: int) -> dict[str, Notes]:
    """By the id of the save. Nothing, if the last writer was cut off."""
    try:
        return dict(marshal.loads(os.pread(descriptor, os.fstat(descriptor).st_size, 0)))
    except (EOFError, ValueError, TypeError):
        return {}


def keep(descriptor: int, saves: dict[str, Notes]) -> None:
    os.ftruncate(descriptor, 0)
    with contextlib.suppress(OSError):  # with no room for notes, the next save sends everything
        os.pwrite(descriptor, marshal.dumps(saves), 0)

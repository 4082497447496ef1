"""One context's variables in the stream: attempts, each of them chunks of a pickle and a verdict.

A fork of the kernel pickles them. If one variable ends or stalls that fork, what it sent stays in
the stream as an attempt that is not whole, and a new fork starts over without that variable.
"""

import contextlib
import json
from typing import Any

from paddock_archive import guest

from . import kernels
from .kernels import Context, Patience, Peer, Stalled
from .notes import SavedVariables
from .pieces import Reader, Writer

FIRST_LOOK_S = 0.25


class Failure(Exception):
    """Its text says why the variables cannot be saved."""


class _Interrupted(Exception):
    def __init__(self, name: str | None, is_certain: bool) -> None:
        self.name = name
        self.is_certain = is_certain  # a fork can also die of what a cell does meanwhile


class Saving:
    """Asks for the fork at once, so that all contexts are saved as of one moment."""

    def __init__(self, context: Context, patience: Patience) -> None:
        self.context = context
        self.has_background_work = False
        self._patience = patience
        self._fork: Peer | None = None
        self._ask()

    def _ask(self) -> None:
        self._listener = kernels.listen(self.context)
        self._tell("offer")

    def _tell(self, kind: str) -> None:
        if context := kernels.tell(kind, self.context):
            self.context = context
        else:
            self.context["has_state"] = False

    def meet(self, reserve_s: float = 0) -> None:
        """Waits for the fork, which a busy context makes only when its cell ends."""
        interval_s = FIRST_LOOK_S
        while self.context["has_state"] and (spare_s := self._patience.left_s - reserve_s) > 0:
            self._fork = kernels.accept(self._listener, self._patience, min(interval_s, spare_s))
            if self._fork:
                guest.ask("adopt", pid=self._fork.pid)
                self._tell("withdraw")
                break
            self._tell("offer")  # the one that was asked may have ended
            interval_s = min(2 * interval_s, 8 * FIRST_LOOK_S)
        self._listener.close()

    def write(self, writer: Writer, is_last: bool) -> SavedVariables | None:
        """None if the context has no variables any more. Raises Failure."""
        skipped: list[str | None] = []
        suspects: list[str | None] = []
        while self._fork:
            try:
                return self._attempt(self._fork, writer, {"skipped": skipped, "last": is_last})
            except _Interrupted as interruption:
                if self._patience.left_s <= 0:
                    raise Failure("it took too long") from None
                is_guilty = interruption.is_certain or interruption.name in suspects
                (skipped if is_guilty else suspects).append(interruption.name)
            finally:
                guest.ask("dismiss", pid=self._fork.pid)
                self._fork.connection.close()
                self._fork = None
            if None in skipped:
                raise Failure("the process that pickles them was ended, as at the memory limit")
            self._ask()
            self.meet()
        if self.context["has_state"]:
            raise Failure("it was still busy")
        return None

    def _attempt(self, fork: Peer, writer: Writer, options: object) -> SavedVariables:
        start = _begin(writer, {"context": self.context["id"]})
        is_whole = False
        try:
            self._copy(fork, writer, options)
            is_whole = True
        finally:
            writer.write_chunk(b"")
            writer.write_record(is_whole)
        span = (start, writer.cut())
        return {"span": span, "generation": self.context["generation"], "reported": []}

    def _copy(self, fork: Peer, writer: Writer, options: object) -> None:
        name = None
        try:
            fork.write_line(options)
            while True:
                match fork.receive(self._patience.stall_s):
                    case b"D", data:
                        writer.write_chunk(data)
                    case b"C", _:
                        writer.cut()
                    case b"V", data:
                        name = json.loads(data)
                    case b"F", data:
                        self.has_background_work = json.loads(data)
                        return
                    case b"P", data:
                        raise Failure(json.loads(data))
                    case _:
                        raise _Interrupted(name, is_certain=True)
        except (Stalled, ConnectionError) as error:
            raise _Interrupted(name, is_certain=isinstance(error, Stalled)) from None


def _begin(writer: Writer, heading: dict[str, Any]) -> int:
    writer.write_record(heading)
    return writer.cut()


def write_older(writer: Writer, context: Context, saved: SavedVariables) -> SavedVariables:
    start = _begin(writer, {"context": context["id"], "older": True, "reported": saved["reported"]})
    writer.repeat(saved["span"])
    return {**saved, "span": (start, writer.cut())}


def load(
    reader: Reader, context: Context, patience: Patience, options: dict[str, object]
) -> tuple[SavedVariables, list[str] | None] | None:
    """Gives one attempt to the kernel. None if it was not whole.

    The list has the lost variables, and is None if the kernel did not survive."""
    start = len(reader.digests)
    kernel = _meet_kernel(context, patience)
    # The kernel gives up on variables one by one, and does so before we would give up on it.
    limits = {"stall_s": patience.stall_s, "left_s": 0.9 * patience.left_s}
    kernel = _feed(kernel, json.dumps(options | limits).encode() + b"\n")
    for part in reader.parts_of_chunks():
        kernel = _feed(kernel, part)
    is_whole = reader.read_record()
    lost = None
    if kernel and is_whole:
        with contextlib.suppress(Stalled, ConnectionError):
            lost = json.loads(kernel.receive(patience.left_s)[1])
    if lost is None:
        kernels.tell("reset", context)
        guest.ask("restore", **context)  # its count of cells
    else:
        context = kernels.tell("loaded", context)
    if not is_whole:
        return None
    span = (start, len(reader.digests))
    return {"span": span, "generation": context["generation"], "reported": lost or []}, lost


def _meet_kernel(context: Context, patience: Patience) -> Peer | None:
    with kernels.listen(context) as listener:
        context = kernels.tell("fill", context)
        while patience.left_s > 0 and (context["pid"] or context["has_state"]):
            if kernel := kernels.accept(listener, patience, FIRST_LOOK_S):
                return kernel
            context = kernels.tell("describe", context)
    return None


def _feed(kernel: Peer | None, data: bytes | memoryview) -> Peer | None:
    """None once it takes no more."""
    try:
        if kernel:
            kernel.write(data)
    except (Stalled, ConnectionError):
        return None
    return kernel


def skip(reader: Reader) -> None:
    for _ in reader.parts_of_chunks():
        pass
    reader.read_record()

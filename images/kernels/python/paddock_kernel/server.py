"""The loop over cells, for any language whose kernel is written in Python."""

import json
import os
import resource
import select
from typing import NoReturn

import paddock_site

from . import children, environment, interrupts, streams
from .cell import Carried, Cell, Language
from .channel import HEADER, Channel, Kind, encode
from .standby import Standby

# A kernel that gets no cell for this long is waiting in the pool.
QUIET_S = 0.05


def serve(language: Language, start: str) -> NoReturn:
    """Joins this sandbox and runs cells until the guest closes the channel."""
    interrupts.reset()
    paddock_site.follow_network_guard()
    channel = Channel()
    language.attach(channel)
    ready = {
        "start": start,
        "problem": language.problem,
        "snapshot_problem": os.environ.pop("PADDOCK_SNAPSHOT_PROBLEM", None),
    }
    channel.send(Kind.READY, encode(ready))
    if start == "snapshot" and not select.select([channel.descriptor], [], [], QUIET_S)[0]:
        language.rehearse()
    environment.begin()
    if isinstance(language, Carried):
        _serve_carried(language, channel)
    while True:
        language.idle()
        _run(language, channel, channel.receive(Kind.CELL))


def _serve_carried(language: Carried, channel: Channel) -> NoReturn:
    standby = Standby(language, channel)
    address = ""
    latest: dict[str, object] = {}
    while True:
        language.idle()
        match channel.receive_any():
            case Kind.CELL, cell:
                address, latest = cell["address"], cell | {"code": "pass", "env": {}}
                if not cell["standby"] or standby.exists() or standby.make(address):
                    standby.forget()
                    _run(language, channel, cell)
            case Kind.KEEP_STANDBY, _:
                # With work in the background, one that was made now would be out of date.
                is_made = not language.has_background_work() and standby.make(address)
                if is_made and not channel.has_message():
                    _touch_pages(language, latest)
            case Kind.SAVE, order:
                language.save(order["address"])
            case Kind.LOAD, order:
                address = order["address"]
                environment.follow_session(order["env"])
                language.load(address)
            case _:
                os._exit(1)


def _touch_pages(language: Carried, message: dict[str, object]) -> None:
    """The first write to each page after a fork copies it, which would double a small cell."""
    interrupts.reset()
    with environment.overlaid({}), interrupts.deferred():
        language.touch_pages()
    _children_peak_kb(0)
    HEADER.unpack(bytearray(HEADER.pack(Kind.CELL.value, 0)))
    json.loads(bytearray(encode(message)))


def _run(language: Language, channel: Channel, cell: Cell) -> None:
    if interrupts.arrived():
        children.await_killed()
        if children.any_unreaped():
            children.reap()
    environment.follow_session(cell["env"])
    peak_before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    has_input = cell.get("has_input", False)
    interrupts.reset()
    if has_input:
        streams.open_input()
    channel.send(Kind.STARTED, b"{}")
    if has_input:
        channel.receive(Kind.ACKNOWLEDGED)  # the guest now holds the pipe's other end
    with environment.overlaid(cell["cell_env"]):
        error = language.run(cell, cell["execution_count"])
    if has_input:
        streams.close_input()
    interrupts.reset()
    finished = {
        "error": error,
        "execution_count": cell["execution_count"],
        "truncated": language.dropped_results(),
        "children_peak_kb": max(_children_peak_kb(peak_before), language.helper_peak_kb()),
    }
    channel.send(Kind.FINISHED, encode(finished))


def _children_peak_kb(before: int) -> int:
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # A child starts with its parent's figure, so only a higher one says anything about the child.
    return peak if peak > max(before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) else 0

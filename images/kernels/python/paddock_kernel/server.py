"""The loop over cells, for any language whose kernel is written in Python."""

import os
import resource
import select
from typing import NoReturn

from . import children, environment, interrupts, streams
from .cell import Cell, Language
from .channel import Channel, Kind, encode

# A kernel that gets no cell for this long is waiting in the pool.
QUIET_S = 0.05


def serve(language: Language, start: str) -> NoReturn:
    """Joins this sandbox and runs cells until the guest closes the channel."""
    interrupts.reset()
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
    session_env: dict[str, str] = {}
    number = 0
    while True:
        language.idle()
        cell: Cell = channel.receive(Kind.CELL)
        number += 1
        if interrupts.arrived() and children.any_unreaped():
            children.reap()
        # Only what the session changed, so that a cell's own changes last.
        if cell["env"] != session_env:
            environment.update(dict(cell["env"].items() - session_env.items()))
        session_env = cell["env"]
        peak_before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        has_input = cell.get("has_input", False)
        interrupts.reset()
        if has_input:
            streams.open_input()
        channel.send(Kind.STARTED, b"{}")
        if has_input:
            channel.receive(Kind.ACKNOWLEDGED)  # the guest now holds the pipe's other end
        with environment.overlaid(cell["cell_env"]):
            error = language.run(cell, number)
        if has_input:
            streams.close_input()
        interrupts.reset()
        finished = {
            "error": error,
            "execution_count": number,
            "truncated": language.dropped_results(),
            "children_peak_kb": _children_peak_kb(peak_before),
        }
        channel.send(Kind.FINISHED, encode(finished))


def _children_peak_kb(before: int) -> int:
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    # A child starts with its parent's figure, so only a higher one says anything about the child.
    return peak if peak > max(before, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) else 0

"""state.save"""

import os
from typing import Any

from paddock_archive import guest

from . import kernels, notes, processes, variables
from .kernels import Context, Patience
from .pack import pack
from .pieces import Writer

NOTES = 0
NAMED_PROCESSES = 10


def save(request: dict[str, Any]) -> dict[str, Any]:
    is_last = request.get("last", False)
    if not is_last:
        os.nice(19)
    base_id, own_id = request.get("base"), request.get("id")
    known = {key: kept for key, kept in notes.recall(NOTES).items() if key == base_id}
    base = known.get(base_id or "", notes.empty())
    writer = Writer(base["digests"] if own_id or known else None)
    patience = Patience(request.get("timeout_ms", 60_000))

    # The forks come first, so that no file is older than the variables.
    savings = [
        variables.Saving(context, patience)
        for context in kernels.describe_all()
        if context["is_carried"] and context["has_state"]
    ]
    for saving in savings:
        saving.meet(reserve_s=patience.stall_s)
    contexts = kernels.describe_all()
    runs = pack(writer, base["runs"])
    writer.write_record({"env": guest.ask("env"), "contexts": list(map(_stored, contexts))})

    saved, problems = {}, []
    for saving in savings:
        name = saving.context["id"]
        try:
            if written := saving.write(writer, is_last):
                saved[name] = written
        except variables.Failure as failure:
            problems.append(f'the variables of the context "{name}" were not saved: {failure}')
            older = base["variables"].get(name)
            if older and older["generation"] == saving.context["generation"]:
                saved[name] = variables.write_older(writer, saving.context, older)
    writer.write_record(None)

    commands = _commands(kernels.describe_all())
    # The ids come last, so that they include each cell that has left a trace in the save.
    writer.write_record({"cells": guest.ask("cells"), "notices": _notices(commands)})
    writer.close()
    if own_id:
        known[own_id] = {"digests": writer.digests, "runs": runs, "variables": saved}
        notes.keep(NOTES, known)
    reply: dict[str, Any] = {
        "has_processes": bool(commands) or any(each.has_background_work for each in savings)
    }
    if problems:
        reply["problem"] = "T" + "; ".join(problems)[1:] + "."
    return reply


def _stored(context: Context) -> dict[str, object]:
    return {
        "id": context["id"],
        "language": context["language"],
        "folder": context["folder"],
        "execution_count": context["execution_count"],
        "title": context["title"],
        "had_state": context["has_state"],
        "has_lost_state": context["has_lost_state"],
    }


def _commands(contexts: list[Context]) -> list[str]:
    with_shells = {context["pid"] for context in contexts if context["has_shell"]}
    return processes.of_the_user({context["pid"] for context in contexts}, with_shells)


def _notices(commands: list[str]) -> list[str]:
    notices = []
    if commands:
        count = "1 process was" if len(commands) == 1 else f"{len(commands)} processes were"
        more = ", ..." if len(commands) > NAMED_PROCESSES else "."
        notices.append(f"{count} not carried: {', '.join(commands[:NAMED_PROCESSES])}{more}")
    if any(files for _, _, files in os.walk("/tmp")):
        notices.append("The files in /tmp were not carried.")
    return notices

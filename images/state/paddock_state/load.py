"""state.load"""

from typing import Any

from paddock_archive import guest

from . import notes, variables
from .kernels import Context, Patience
from .pieces import Reader
from .unpack import unpack

NOTES = 1
MOST_NAMES, LONGEST_NAME = 200, 80  # the reply must fit in one frame


def load(request: dict[str, Any]) -> dict[str, Any]:
    reader = Reader(wants_digests=bool(request.get("id")))
    patience = Patience(request.get("timeout_ms", 60_000))
    notices = unpack(reader)  # first, since a kernel may import from the workspace
    session = reader.read_record()
    guest.ask("carry_env", env=session["env"])
    contexts: dict[str, Context | None] = {
        stored["id"]: guest.ask("restore", **stored) for stored in session["contexts"]
    }

    saved, outcomes = {}, {}
    options: dict[str, object] = {"is_copy": request.get("is_copy", False)}
    while heading := reader.read_record():
        name = heading["context"]
        if not (context := contexts.get(name)):
            variables.skip(reader)
        elif loaded := variables.load(reader, context, patience, options):
            written, lost = loaded
            if lost is not None:
                saved[name] = written
                news = [each for each in lost if each not in heading.get("reported", [])]
                outcomes[name] = ("older" if heading.get("older") else "kept", news)

    ending = reader.read_record()
    reader.close()
    guest.ask("carry_cells", cells=ending["cells"])
    if request.get("id"):
        notes.keep(
            NOTES, {request["id"]: {"digests": reader.digests, "runs": {}, "variables": saved}}
        )
    reports = [
        _report(stored, contexts[stored["id"]], outcomes.get(stored["id"]), notices)
        for stored in session["contexts"]
    ]
    _fit(reports, notices)
    return {"notices": notices + ending["notices"], "contexts": reports}


def _report(
    stored: dict[str, Any],
    context: Context | None,
    outcome: tuple[str, list[str]] | None,
    notices: list[str],
) -> dict[str, Any]:
    """Adds to `notices` what the report cannot say."""
    name, title = stored["id"], stored["title"]
    state, lost = outcome or ("lost" if stored["had_state"] else "kept", [])
    if stored["has_lost_state"] and not outcome:
        state = "lost"
    if not context:
        state = "lost"
        notices.append(f'The context "{name}" was not carried: this image has no {title}.')
    elif state == "lost" and not context["is_carried"]:
        subject = title if name == stored["language"] else f'{title} "{name}"'
        notices.append(f"The {subject} context's variables were not carried.")
    return {"id": name, "variables": state, "lost_variables": lost}


def _fit(reports: list[dict[str, Any]], notices: list[str]) -> None:
    room, unnamed = MOST_NAMES, 0
    for report in reports:
        lost = report["lost_variables"]
        report["lost_variables"] = [_printable(name) for name in lost[:room]]
        unnamed += len(lost[room:])
        room -= len(report["lost_variables"])
    if unnamed:
        notices.append(f"{unnamed} more variables were not carried than are named.")


def _printable(name: str) -> str:
    return (name if name.isprintable() else ascii(name))[:LONGEST_NAME]

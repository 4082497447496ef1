"""Adds to a JavaScript error the rule of the sandbox that is behind it, if one is."""

from typing import TypedDict

from paddock_kernel import limits, network
from paddock_kernel.cell import CellError, ErrorKind, cell_error


class Thrown(TypedDict):
    name: str
    value: str
    traceback: str
    codes: list[str]  # its own and its causes', such as ENOENT


KINDS: dict[str, ErrorKind] = {
    "ENOSPC": "disk_full",
    "ENOMEM": "out_of_memory",
    "ERR_MEMORY_ALLOCATION_FAILED": "out_of_memory",
    "ERR_WORKER_INIT_FAILED": "too_many_processes",
}
NO_PACKAGES = (
    "The sandbox has Node's built-in modules, and no npm. Use those, upload the package into "
    "node_modules, or use Python."
)


def describe(thrown: Thrown) -> CellError:
    value, traceback = thrown["value"], thrown["traceback"]
    if advice := _advice(thrown):
        value, traceback = f"{value.rstrip('.')}. {advice}", f"{traceback}\n{advice}"
    return cell_error(_kind(thrown), thrown["name"], value, traceback)


def _kind(thrown: Thrown) -> ErrorKind:
    if thrown["value"] == "Array buffer allocation failed":
        return "out_of_memory"
    if "EAGAIN" in thrown["codes"] and thrown["value"].startswith("spawn"):
        return "too_many_processes"
    return next((KINDS[code] for code in thrown["codes"] if code in KINDS), "other")


def _advice(thrown: Thrown) -> str | None:
    codes = set(thrown["codes"])
    if codes & {"MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND"}:
        is_file = thrown["value"].startswith(("Cannot find module '/", "Cannot find module '."))
        return None if is_file else NO_PACKAGES
    if codes & {"EAI_AGAIN", "ENOTFOUND", "ENETUNREACH"}:
        return network.no_route(clients="fetch or curl")
    if "ECONNREFUSED" in codes:
        return network.own_localhost()
    if codes & {"EAFNOSUPPORT", "EPROTONOSUPPORT"}:
        return network.refused_socket()
    return limits.READ_ONLY if "EROFS" in codes else None

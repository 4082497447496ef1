"""What the sandbox's other processes are, and what they have mapped."""

import os
import re
from collections.abc import Iterator

SHARED_MAPPING = re.compile(rb"^\S+ ...s \S+ \S+ (\d+)", re.M)
OUR_NAMES = (b"keeper", b"paddock-standby", b"paddock-pickler")
OUR_PROGRAMS = (b"\0paddock_state\0", b"\0paddock_archive\0")
LONGEST_COMMAND = 60


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:  # it has gone
        return b""


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1")


def shared_inodes() -> set[int]:
    """The files that can be written without a system call."""
    return {int(inode) for pid in _pids() for inode in SHARED_MAPPING.findall(_read(pid, "maps"))}


def of_the_user(kernels: set[int], with_shells: set[int]) -> list[str]:
    """Their command lines. `with_shells` are the kernels whose child is a part of them."""
    names, parents = {}, {}
    for pid in _pids():
        name, _, rest = _read(pid, "stat").partition(b"(")[2].rpartition(b") ")
        if rest and not rest.startswith(b"Z"):
            names[pid], parents[pid] = name, int(rest.split()[1])
    commands = []
    for pid in sorted(names.keys() - kernels):
        root = pid
        for _ in parents:
            root = parents.get(root, root)
        if root != 1 or names[pid] in OUR_NAMES or parents[pid] in with_shells:
            continue  # what came from outside has a root of 0
        command = _read(pid, "cmdline")
        if not any(program in command for program in OUR_PROGRAMS):
            commands.append(_shortened(command or names[pid]))
    return commands


def _shortened(command: bytes) -> str:
    program, *arguments = command.decode(errors="replace").split("\0")
    text = " ".join(" ".join([os.path.basename(program), *arguments]).split())
    return text if len(text) <= LONGEST_COMMAND else text[: LONGEST_COMMAND - 3] + "..."

"""Bash cells, in one shell whose variables, functions and folder last.

`exit`, `set -e` and an interrupt end that shell, as they would end a script. It saves its state on
the way out, and the next cell's shell starts from there.
"""

import contextlib
import os
import select
import shlex
import signal
import subprocess

from paddock_kernel import interrupts, limits
from paddock_kernel.cell import Cell, CellError, ErrorKind
from paddock_kernel.channel import Channel, set_aside

# One line, so that the line numbers in bash's messages are the cell's.
DRIVER = (
    "{{ . /dev/fd/{state}; }} 2>/dev/null; "
    "__save() {{ declare -p | grep -avE '^declare -\\S+ (BASH\\w*|SHLVL|S?RANDOM|SECONDS|"
    "EPOCH\\w+|LINENO|FUNCNAME|PIPESTATUS|_|__cell)(=|$)'; declare -f; "
    "printf 'cd %q\\n' \"$PWD\"; }}; "
    "trap '{{ set +eux; __save >/dev/fd/{state}; }} 2>/dev/null' EXIT; trap 'exit 130' INT; "
    "while IFS= read -r -d '' -u {cells} __cell; do "
    'eval "$__cell" {cells}<&- {statuses}>&-; '
    "{{ printf %3d $? >&{statuses}; }} 2>/dev/null; done"
)
STATUS_SIZE = 3  # as the driver prints each, so that one read takes one


class Shell:
    """One bash process."""

    def __init__(self, state: int) -> None:
        cells, self._cells = _pipe()
        self._statuses, statuses = _pipe()
        self.process = subprocess.Popen(
            ["bash", "-c", DRIVER.format(state=state, cells=cells, statuses=statuses), "bash"],
            stdin=subprocess.DEVNULL,
            pass_fds=(state, cells, statuses),
            process_group=0,
        )
        self._ended = os.pidfd_open(self.process.pid)
        os.close(cells)
        os.close(statuses)

    def submit(self, code: str) -> None:
        with contextlib.suppress(BrokenPipeError), open(self._cells, "wb", closefd=False) as pipe:
            pipe.write(code.replace("\0", "").encode() + b"\0")

    def wait(self) -> int:
        """The exit status of the submitted code."""
        ready, _, _ = select.select([self._statuses, self._ended], [], [])
        if self._statuses in ready and (status := os.read(self._statuses, STATUS_SIZE)):
            return int(status)
        code = self.process.wait()
        return code if code >= 0 else 128 - code

    def interrupt(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        self.process.wait()

    def close(self) -> None:
        for descriptor in (self._cells, self._statuses, self._ended):
            os.close(descriptor)


def _pipe() -> tuple[int, int]:
    low = os.pipe()
    high = set_aside(low[0]), set_aside(low[1])
    for descriptor in low:
        os.close(descriptor)
    return high


class Bash:
    problem: str | None = None

    def __init__(self) -> None:
        self._shell: Shell | None = None
        self._state = -1
        self._exported: dict[str, str] = {}
        self._had_input = False

    def attach(self, channel: Channel) -> None:
        with open(os.memfd_create("bash-state"), "rb") as state:
            self._state = set_aside(state.fileno())
        self._shell = Shell(self._state)
        self._exported = dict(os.environ)

    def rehearse(self) -> None:
        pass

    def dropped_results(self) -> bool:
        return False

    def helper_peak_kb(self) -> int:
        return 0

    def idle(self) -> None:
        pass

    def run(self, cell: Cell, number: int) -> CellError | None:
        if self._shell and self._shell.process.poll() is not None:
            self._shell.close()
            self._shell = None
        try:
            self._shell = self._shell or Shell(self._state)
        except OSError as error:
            message = f"bash could not start: {error.strerror}"
            return _error(type(error).__name__, message, limits.kind_of(error, message))
        # Apart from the code, whose syntax error would stop the whole line.
        setup = self._environment_changes() + self._input_change(cell.get("has_input", False))
        if setup:
            self._shell.submit(setup)
        self._shell.submit(cell["code"])
        try:
            with interrupts.allowed():
                if setup:
                    self._shell.wait()
                status = self._shell.wait()
        except KeyboardInterrupt:
            self._shell.interrupt()
            return _error("KeyboardInterrupt", "")
        return _error("CalledProcessError", f"exit status {status}") if status else None

    def _input_change(self, has_input: bool) -> str:
        """The command that gives the shell this process's standard input, if that is a new one."""
        is_new = has_input or self._had_input
        self._had_input = has_input
        return f"exec </proc/{os.getpid()}/fd/0" if is_new else ""

    def _environment_changes(self) -> str:
        """Commands that bring the shell in line with the variables that the server has set."""
        before, now = self._exported, dict(os.environ)
        self._exported = now
        commands = [f"unset {shlex.quote(name)}; " for name in before.keys() - now.keys()]
        commands += [
            f"export {shlex.quote(f'{name}={value}')}; "
            for name, value in now.items() - before.items()
        ]
        return "".join(commands)


def _error(name: str, value: str, kind: ErrorKind = "other") -> CellError:
    traceback = f"{name}: {value}" if value else name
    return {"kind": kind, "name": name, "value": value, "traceback": traceback}

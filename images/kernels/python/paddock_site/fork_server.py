"""Holds `python FILE` at the end of its start-up, and forks it there for each case of a program.

A fork returns into the interpreter's own main(), which runs the script as it always does.
images/guest/fork_server.h has the protocol, and says what keeps cases from this process.

Each case pays to tear down whatever is left here, so this uses _ctypes without ctypes.
"""

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _import_unseen(name: str) -> "Any":
    """A case does not find it in sys.modules, and may have a file of that name."""
    return sys.modules.get(name) or (__import__(name) and sys.modules.pop(name))


_ctypes, _atexit, _gc, _signal = map(_import_unseen, ("_ctypes", "atexit", "gc", "_signal"))

_quick_exit = _import_unseen("paddock_site.quick_exit")

_VARIABLE = "PADDOCK_FORK_SERVER"
_GUEST = 3
_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_GET_NAME, _PR_SET_SECCOMP, _PR_SET_MM = 4, 15, 16, 22, 35
_PR_SET_MM_MAP, _SECCOMP_MODE_FILTER, _WALL, _ECHILD = 14, 2, 0x40000000, 10
_WORD = 8
_REPORT_SIZE, _SIGNAL_SET_SIZE = 152, 128
_last_step_of_start = site.execusercustomize
_libc = _ctypes.dlopen(None)


class _Long(_ctypes._SimpleCData):  # type: ignore[name-defined]
    _type_ = "l"


class _Function(_ctypes.CFuncPtr):  # type: ignore[name-defined]
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Long


_functions = {
    name: _Function(_ctypes.dlsym(_libc, name))
    for name in (
        *("calloc", "exit", "memcpy", "prctl", "recvmsg"),
        *("sbrk", "sigprocmask", "sigtimedwait", "wait4"),
    )
}


def _call(name: str, *arguments: int) -> int:
    result: int = _functions[name](*map(_Long, arguments))
    return -1 if result == 0xFFFFFFFF else result  # from a function that returns an int


def _require(name: str, *arguments: int) -> None:
    if _call(name, *arguments) < 0:
        raise OSError(_ctypes.get_errno(), f"{name} failed")


def _prctl(option: int, first: int, second: int = 0, third: int = 0) -> None:
    _require("prctl", option, first, second, third, 0)


def _address(buffer: bytearray) -> int:
    address: int = _ctypes.addressof(_Long.from_buffer(buffer))
    return address


def _words(*values: int) -> bytearray:
    return bytearray().join(value.to_bytes(_WORD, "little") for value in values)


def _lasting_copy(data: bytes) -> "tuple[int, int]":
    """Where it starts and ends. Linux reads it for as long as the process lives."""
    start, padded = _call("calloc", len(data) + 1, 1), bytearray(data) + bytes(_WORD)
    _call("memcpy", start, _address(padded), len(data))
    return start, start + len(data)


def _read(source: "str | int") -> bytes:
    with open(source, "rb", buffering=0) as file:
        return file.readall()


def _show_in_proc(command: bytes, environment: bytes) -> None:
    """Sets /proc/self/cmdline and environ, which takes a whole struct prctl_mm_map."""
    stat = [b"", b"", b"", *_read("/proc/self/stat").rpartition(b")")[2].split()]
    *segments, stack = (int(stat[field]) for field in (26, 27, 45, 46, 47, 28))
    strings = (*_lasting_copy(command), *_lasting_copy(environment))
    no_executable = 0xFFFFFFFF << 32
    layout = _words(*segments, _call("sbrk", 0), stack, *strings, 0, no_executable)
    _prctl(_PR_SET_MM, _PR_SET_MM_MAP, _address(layout), len(layout))


def _forget_variable() -> None:
    del os.environ[_VARIABLE]
    entries = _read("/proc/self/environ").replace(f"{_VARIABLE}=1\0".encode(), b"")
    _show_in_proc(_read("/proc/self/cmdline"), entries)


def _has_what_forks_would_share_or_lose() -> bool:
    return (
        len(os.listdir("/proc/self/task")) > 1
        or len(os.listdir("/proc/self/fd")) > _GUEST + 2  # the listing has one of its own
        or b" rw-s " in _read("/proc/self/maps")
    )


def _close_to_cases() -> None:
    """The guest's filter forbids the first step, so it comes whole only now."""
    _prctl(_PR_SET_DUMPABLE, 0)
    code = bytearray(os.read(_GUEST, 1 << 15))
    program = _words(len(code) // _WORD, _address(code))
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _address(program))


def _add_arguments(packed: bytes) -> None:
    arguments = [os.fsdecode(argument) for argument in packed.split(b"\0")[:-1]]
    sys.argv += arguments
    sys.orig_argv += arguments
    _show_in_proc(_read("/proc/self/cmdline") + packed, _read("/proc/self/environ"))


def _keep(case: int, report: bytearray, all_signals: bytearray) -> None:
    """Reaps all that a case starts. How they ended stays in no memory that a later case gets."""
    status, usage = _address(report) + 4, _address(report) + 8
    while (ended := _call("wait4", -1, status, _WALL, usage)) > 0:
        if ended == case:
            report[0] = ord("X")
            os.write(_GUEST, report)
    report[:] = bytes(_REPORT_SIZE)
    if _ctypes.get_errno() != _ECHILD:
        os._exit(1)
    # Signals that the case has queued here would count against the next one's limit.
    while _call("sigtimedwait", _address(all_signals), 0, usage) > 0:  # zeros, as a time to wait
        pass
    os.write(_GUEST, b"E")


def _serve() -> None:
    """Returns only in a case."""
    _forget_variable()
    if _has_what_forks_would_share_or_lose():
        os._exit(1)
    _close_to_cases()

    own_name, keeper = bytearray(16), bytearray(b"keeper".ljust(16, b"\0"))
    own_mask, all_signals = bytearray(_SIGNAL_SET_SIZE), bytearray(b"\xff" * _SIGNAL_SET_SIZE)
    _prctl(_PR_GET_NAME, _address(own_name))
    _prctl(_PR_SET_NAME, _address(keeper))
    _require("sigprocmask", _signal.SIG_SETMASK, _address(all_signals), _address(own_mask))

    # A struct msghdr, with room for one byte and four descriptors.
    report, letter, rights = bytearray(_REPORT_SIZE), bytearray(_WORD), bytearray(4 * _WORD)
    vector = _words(_address(letter), 1)
    message = _words(0, 0, _address(vector), 1, _address(rights), len(rights), 0)
    _gc.collect()
    _quick_exit.install(_atexit, _gc, lambda: _call("exit", 0))
    while case := os.fork():
        _keep(case, report, all_signals)
        if os.read(_GUEST, 1) != b"F":
            os._exit(0)

    _prctl(_PR_SET_DUMPABLE, 1)
    _prctl(_PR_SET_NAME, _address(own_name))
    _require("sigprocmask", _signal.SIG_SETMASK, _address(own_mask), 0)
    os.write(_GUEST, b"R\0\0\0" + os.getpid().to_bytes(4, "little"))
    if _call("recvmsg", _GUEST, _address(message), 0) != 1:
        os._exit(1)
    os.close(_GUEST)
    descriptors = memoryview(rights)[2 * _WORD : rights[0]].cast("i")
    for target in range(3):
        os.dup2(descriptors[target], target)
        os.close(descriptors[target])
    if len(descriptors) > 3:
        _add_arguments(_read(descriptors[3]))


def _finish_start_and_serve() -> None:
    site.execusercustomize = _last_step_of_start
    _last_step_of_start()
    package = sys.modules["paddock_site"]
    del sys.modules[__name__], package.fork_server, package.quick_exit
    del sys.path_importer_cache[os.path.dirname(__file__)]
    _serve()


site.execusercustomize = _finish_start_and_serve

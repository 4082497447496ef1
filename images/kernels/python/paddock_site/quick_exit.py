"""Spares a small forked case the interpreter's freeing, at exit, of what the start-up made, which
would be half of its time.

Only a finalizer or a stream can tell if that is left out. Until the collector has run, all that the
case has made is in its first generation, and is quick to look through. Any doubt means a full exit.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_weakref = sys.modules["_weakref"]
# An extension's loader stands for whatever that may do at exit.
_NOTICING_TYPES = (
    _weakref.ref,
    _weakref.ProxyType,
    _weakref.CallableProxyType,
    sys.modules["_frozen_importlib_external"].ExtensionFileLoader,
)


def _may_notice_teardown(objects: "list[Any]") -> bool:
    """Runs none of their code."""
    for kind in {id(type(each)): type(each) for each in objects}.values():
        if kind is _weakref.ref:
            if any(type(each) is kind and each.__callback__ is not None for each in objects):
                return True
        elif type(kind) is not type or any(
            base in _NOTICING_TYPES or "__del__" in vars(base) for base in kind.__mro__
        ):
            return True
    return False


def _has_returned(main: "Any", objects: "list[Any]") -> bool:
    """Whether the script ended other than by SystemExit, on which the interpreter exits while it
    still holds the script's name. Then not all of that name's references can be accounted for."""
    name, holders = main.__loader__.path, set()
    codes = [each.__code__ for each in objects if type(each) is type(_has_returned)]
    for code in codes:
        if code.co_filename is name and id(code) not in holders:
            holders.add(id(code))
            codes += [each for each in code.co_consts if type(each) is type(code)]
    others = 3  # the loader, `name`, and the argument
    return "__file__" not in vars(main) and sys.getrefcount(name) == len(holders) + others


def install(atexit: "Any", gc: "Any", exit_well: "Callable[[], object]") -> None:
    """Right after a full collection. `exit_well` is C's exit(0)."""
    if atexit._ncallbacks():  # which would run after ours
        return
    collections, stdout, stderr = gc.get_stats(), sys.stdout, sys.stderr
    main, excepthook = sys.modules["__main__"], sys.excepthook

    def skip_what_is_unnoticed(_: object) -> None:
        try:
            has_own_streams = sys.stdout is stdout and sys.stderr is stderr
            is_young = "gc" not in sys.modules and gc.get_stats() == collections
            if not has_own_streams or not is_young:
                return
            if _may_notice_teardown(objects := gc.get_objects(0)):
                return
            stdout.flush()
            stderr.flush()
            has_raised = hasattr(sys, "last_exc") or sys.excepthook is not excepthook
            if not has_raised and _has_returned(main, objects):
                exit_well()
            gc.freeze()  # only the interpreter knows the status, but it can free much less
        except Exception:
            return  # as for a closed stream, or no stack to spare; the interpreter deals with it

    # Built of C alone, and lazy, so that a tracer or a profiler that is left on sees nothing of it.
    watchers: Any = zip([0], iter(sys.gettrace, 0), iter(sys.getprofile, 0), strict=False)
    atexit.register(any, map(skip_what_is_unnoticed, filter([(0, None, None)].count, watchers)))

"""Stops the counting of references to what the imports made.

To use a function, a class or a constant is to write its count, and so to copy its page. Python
leaves an immortal object's count alone. Such an object is never freed, which costs a copy nothing,
but neither is what it holds. So lists, sets, instances and most dicts stay mortal.
"""

import ctypes
import gc
import sys
import types
from collections.abc import Iterable

_IMMORTAL = 0xFFFFFFFF  # the count that says so
_KINDS = {
    *(str, bytes, int, float, tuple, frozenset, property, classmethod, staticmethod),
    types.BuiltinFunctionType,
    types.ClassMethodDescriptorType,
    types.CodeType,
    types.FunctionType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.ModuleType,
    types.WrapperDescriptorType,
}


def _parts(item: object) -> Iterable[object]:
    """The collector does not look into code, nor at keys that are all strings."""
    if type(item) is types.CodeType:
        return item.co_consts, item.co_names, item.co_name, item.co_qualname, item.co_filename
    return [*gc.get_referents(item), *(item if type(item) is dict else ())]


def _everything() -> Iterable[object]:
    gc.unfreeze()
    pending = gc.get_objects()
    found: dict[int, object] = {}
    while pending:
        if id(item := pending.pop()) not in found:
            found[id(item)] = item
            pending += _parts(item)
    return found.values()


def mark_definitions() -> None:
    # Only where the count is known to mean that.
    if sys.getrefcount(None) == _IMMORTAL:
        for item in _everything():
            if type(item) in _KINDS or issubclass(type(item), type):
                ctypes.c_ssize_t.from_address(id(item)).value = _IMMORTAL
    gc.collect()
    gc.freeze()

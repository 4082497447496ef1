"""Pickles the arrays of NumPy, Arrow and pandas with no copy, and keeps shared memory shared.

Left to themselves, a slice or a renamed frame would each come back with memory of its own, and a
session that fitted its limit might not fit again.
"""

import copyreg
import functools
import sys
from collections.abc import Iterable
from typing import Any

PROTOCOL = 5


def reducers() -> dict[type, Any]:
    found: dict[type, Any] = {}
    if numpy := sys.modules.get("numpy"):
        found[numpy.ndarray] = _reduce_array
        found[numpy.memmap] = _reduce_mapped
    if arrow := sys.modules.get("pyarrow"):
        found[arrow.Buffer] = functools.partial(_reduce_buffer, {})
    if pandas := sys.modules.get("pandas"):
        for kind in (pandas.arrays.ArrowExtensionArray, pandas.arrays.ArrowStringArray):
            found[kind] = _reduce_arrow_column
    return found


def _owner(array: Any) -> Any:
    """The array whose memory it shows; or itself."""
    while type(getattr(array, "base", None)) is sys.modules["numpy"].ndarray:
        array = array.base
    return array


def _reduce_array(array: Any) -> Any:
    owner = _owner(array)
    is_plain = array.size and not owner.dtype.hasobject and owner.dtype.kind != "T"
    if is_plain and owner is not array and owner.flags.forc:
        offset = array.ctypes.data - owner.ctypes.data
        return view, (owner, array.shape, array.dtype, offset, array.strides, array.flags.writeable)
    if is_plain and array.dtype.kind in "mM" and array.flags.forc:  # NumPy would copy these
        return retyped, (array.dtype, *array.view("i8").__reduce_ex__(PROTOCOL)[:2])
    return array.__reduce_ex__(PROTOCOL)


def _reduce_buffer(firsts: dict[tuple[int, int], Any], buffer: Any) -> Any:
    """Arrow makes a new object each time that it is asked for a buffer."""
    first = firsts.setdefault((buffer.address, buffer.size), buffer)
    return buffer.__reduce_ex__(PROTOCOL) if first is buffer else (same, (first,))


def _reduce_mapped(array: Any) -> Any:
    """A copy would take memory, and writing to it would no longer reach the file."""
    is_whole = array._mmap is not None and array.base is array._mmap and array.filename
    if is_whole and array.mode != "c":
        mode, order = "r" if array.mode == "r" else "r+", "C" if array.flags.c_contiguous else "F"
        return type(array), (array.filename, array.dtype, mode, array.offset, array.shape, order)
    if array.mode in ("r+", "w+"):
        raise TypeError("a part of a mapped file cannot be saved")
    return array.__reduce_ex__(PROTOCOL)


def _reduce_arrow_column(column: Any) -> Any:
    """pandas would join its chunks first."""
    return vars(copyreg)["__newobj__"], (type(column),), vars(column) | {"_cache": {}}


def link_frames(loaded: Iterable[Any]) -> None:
    """Tells pandas which of these share memory, so that writing to one copies it first."""
    if not (pandas := sys.modules.get("pandas")):
        return
    managers = (pandas.core.internals.BlockManager, pandas.core.internals.SingleBlockManager)
    references: dict[int, Any] = {}
    indexes = []
    for each in loaded:
        if issubclass(type(each), pandas.Index) and not issubclass(type(each), pandas.RangeIndex):
            indexes.append(each)
        for block in getattr(each, "blocks", ()) if type(each) in managers else ():
            shared = references.setdefault(_memory_of(block.values), block.refs)
            if shared is not block.refs:
                block.refs = shared
                shared.add_reference(block)
    for index in indexes:
        if shared := references.get(_memory_of(getattr(index, "_data", None))):
            index._references = shared
            shared.add_index_reference(index)


def _memory_of(values: Any) -> int:
    # Where times and categories, nullable numbers, intervals and sparse columns keep theirs.
    for name in ("_left", "_sparse_values", "_ndarray", "_data"):
        values = getattr(values, name, values)
    return id(_owner(values))


# A saved pickle calls these by name.


def view(owner: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writable: bool) -> Any:
    made = type(owner)(shape, dtype, owner.ravel("K").view("u1"), offset, strides)
    made.flags.writeable = is_writable and owner.flags.writeable
    return made


def retyped(dtype: Any, maker: Any, arguments: tuple[Any, ...]) -> Any:
    return maker(*arguments).view(dtype)


def same(value: object) -> object:
    return value

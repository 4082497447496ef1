"""cloudpickle, with each object's reduction recast as calls to revival.py.

An object that cannot be reduced becomes a Lost, so the pickler and its memo are never left in the
middle of one.
"""

import copyreg
import functools
import importlib.util
import io
import linecache
import marshal
import os
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

import cloudpickle

from . import arrays, randomness, revival
from .arrays import PROTOCOL

IMAGE = ("/opt/paddock/", "/usr/")
HOOKS = ("__new__", "__reduce__", "__reduce_ex__", "__setstate__")
OTHER_HOOKS = (
    *("__getstate__", "__getnewargs__", "__getnewargs_ex__"),
    *("__init_subclass__", "__slots__", "__getattr__", "__getattribute__", "__hash__"),
)
FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__", "__annotations__", "__type_params__"),
)
# There is one of each in a process, and a copy would not do.
SINGLETONS = {
    "dataclasses": ["MISSING", "KW_ONLY", "_HAS_DEFAULT_FACTORY"],
    "matplotlib": ["rcParams"],
    "numpy.random.mtrand": ["_rand"],
    "os": ["environ"],
    "random": ["_inst"],
    "sys": ["stdin", "stdout", "stderr"],
}
FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
CACHED_FUNCTION = type(functools.cache(int))

Reduction = tuple[Any, ...]


class _Namespace:
    """Stands for globals(), since a dict is never asked how to reduce itself."""

    def __reduce__(self) -> Reduction:
        return revival.member, ("__main__", "__dict__")


class Pickler(cloudpickle.Pickler):
    def __init__(self, file: object) -> None:
        super().__init__(file, PROTOCOL)
        self._namespace = vars(sys.modules["__main__"])
        self._reducers = {**self.dispatch_table, **copyreg.dispatch_table}
        self._reducers |= {CodeType: _reduce_code, CellType: _reduce_cell}
        self._reducers |= (
            dict.fromkeys(FILES, _reduce_file) | arrays.reducers() | randomness.reducers()
        )
        self._singletons = {
            id(getattr(sys.modules[module], name, self)): (module, name)
            for module in SINGLETONS.keys() & sys.modules.keys()
            for name in SINGLETONS[module]
        }

    def dump(self, value: object) -> None:
        super().dump(_Namespace() if value is self._namespace else value)

    def reducer_override(self, value: Any) -> Any:
        try:
            reduction = self._reduce(value)
            if reduction is NotImplemented or isinstance(reduction, str):
                return NotImplemented  # it is saved by name
            kind: type = type(value)
            return reduction if _is_plain(kind) else _recast(kind, *reduction)
        except MemoryError:
            raise
        except BaseException:
            return revival.lost, ()

    def _reduce(self, value: Any) -> Any:
        kind: Any = type(value)
        if place := self._singletons.get(id(value)):
            return revival.member, place
        if kind is FunctionType and value.__globals__ is self._namespace:
            attributes = {name: getattr(value, name) for name in FUNCTION_ATTRIBUTES}
            arguments = (value.__code__, value.__closure__)
            return revival.function, arguments, attributes, None, None, revival.set_attributes
        if kind is FunctionType or issubclass(kind, type):
            return super().reducer_override(value)
        if kind is CACHED_FUNCTION and value.__module__ == "__main__":
            options = value.cache_parameters()
            return revival.cached, (value.__wrapped__, options["maxsize"], options["typed"])
        if reducer := self._reducers.get(kind):
            return reducer(value)
        if kind.__module__ == "__main__" and kind.__reduce__ is BaseException.__reduce__:
            return kind.__new__, (kind, *value.args), vars(value)  # its __init__ may take others
        return value.__reduce_ex__(PROTOCOL)


def _recast(
    kind: type,
    maker: Any,
    arguments: tuple[Any, ...],
    state: Any = None,
    items: Any = None,
    pairs: Any = None,
    setter: Any = None,
) -> Reduction:
    is_wary = _has_hooks_of_the_user(kind)
    making = (
        (revival.make_warily, (kind, maker, *arguments))
        if is_wary
        else (revival.make, (maker, *arguments))
    )
    if items is not None or pairs is not None or setter:
        contents: Reduction = (state, list(items or ()), list(pairs or ()), setter)
    elif state is not None:
        contents = (state,)
    else:
        return making
    return *making, contents, None, None, revival.fill_warily if is_wary else revival.fill


@functools.cache
def _has_hooks_of_the_user(kind: type) -> bool:
    return any(
        not _is_from_the_image(base) and not vars(base).keys().isdisjoint(HOOKS)
        for base in kind.__mro__
        if not hasattr(base, "_fields") and not hasattr(base, "_member_map_")  # those are made
    )


@functools.cache
def _is_plain(kind: type) -> bool:
    """Whether making an instance cannot fail. There may be millions, and recasting takes memory."""
    return type(kind) is type and all(
        base.__module__ == "__main__" and vars(base).get(hook) is None
        for base in kind.__mro__[:-1]
        for hook in HOOKS + OTHER_HOOKS
    )


def _is_from_the_image(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ != "__main__" and (file is None or file.startswith(IMAGE))


def _reduce_code(code: CodeType) -> Reduction:
    is_from_a_cell = code.co_filename.startswith("<cell ")
    source = linecache.cache.get(code.co_filename) if is_from_a_cell else None
    return revival.code, (importlib.util.MAGIC_NUMBER, marshal.dumps(code), source)


def _reduce_cell(cell: CellType) -> Reduction:
    """It is filled once it exists, so that a closure can hold itself."""
    try:
        contents = {"cell_contents": cell.cell_contents}
    except ValueError:
        contents = {}
    return revival.empty_cell, (), contents, None, None, revival.set_attributes


def _reduce_file(file: Any) -> Reduction:
    """cloudpickle would turn an open one into a StringIO."""
    if not file.closed:
        return revival.lost, ()
    mode = getattr(file, "mode", "r")
    return revival.closed_file, (getattr(file, "name", os.devnull), mode)

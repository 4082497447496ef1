"""Makes a copy allocate on fresh pages.

Free blocks are scattered over the saved heap. A copy that used them would have to copy a whole page
for each small object.
"""

import ctypes
from collections.abc import Callable

_MOST_BLOCKS = 100_000


def _exhaust(allocate: Callable[[int], int], size: int, overhead: int) -> None:
    """Leaks blocks of one size until they come one after another, as only fresh memory does."""
    previous = run = 0
    for _ in range(_MOST_BLOCKS):
        address = allocate(size)
        run = run + 1 if address - previous == size + overhead else 0
        previous = address
        if run * size >= 12_000:
            return


def fill_holes() -> None:
    python, libc = ctypes.pythonapi.PyObject_Malloc, ctypes.PyDLL(None).malloc
    for allocate in (python, libc):
        allocate.argtypes, allocate.restype = [ctypes.c_size_t], ctypes.c_void_p
    for size in range(16, 513, 16):
        _exhaust(python, size, overhead=0)
    for size in (4088, 1016, 520):
        _exhaust(libc, size, overhead=8)

"""Which random generators the code has seeded. A copy of the session gives the others new seeds."""

import functools
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from paddock_site import after_import

from . import revival

_SEEDED = "_paddock_seeded"
_numpy_is_seeded = False


class Entropy(int):
    """A seed that NumPy drew from the system."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)  # the code's own pickles must load anywhere


def install() -> None:
    shared = vars(random)["_inst"]
    for name in ("seed", "setstate"):
        setattr(random.Random, name, _noting_seed(getattr(random.Random, name)))
        setattr(random, name, getattr(shared, name))
    after_import("numpy.random", _adjust_numpy)


def _gives_a_seed(arguments: tuple[object, ...], options: dict[str, object]) -> bool:
    seed = arguments[0] if arguments else next(iter(options.values()), None)
    return seed is not None


def _noting_seed(method: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(method)
    def noting(self: random.Random, *arguments: object, **options: object) -> None:
        method(self, *arguments, **options)
        vars(self)[_SEEDED] = _gives_a_seed(arguments, options)

    return noting


def _noting_numpy_seed(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def noting(*arguments: object, **options: object) -> None:
        global _numpy_is_seeded
        function(*arguments, **options)
        _numpy_is_seeded = _gives_a_seed(arguments, options)

    noting.__module__, noting.__qualname__ = "numpy.random", function.__name__
    return noting


def _adjust_numpy(module: Any) -> None:
    for name in ("seed", "set_state"):
        setattr(module, name, _noting_numpy_seed(getattr(module, name)))
    draw = module.bit_generator.randbits
    module.bit_generator.randbits = lambda bits: Entropy(draw(bits))


def reseed() -> None:
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


@contextmanager
def kept_in_forks() -> Iterator[None]:
    """Python gives `random` a new seed in each."""
    pid, shared = os.getpid(), vars(random)["_inst"]
    state = shared.getstate()
    yield
    if os.getpid() != pid:
        _set_state(shared, state, _is_seeded(shared))


def global_states() -> dict[str, tuple[Any, bool]]:
    """By module: the state, and whether the code seeded it."""
    states = {"random": (random.getstate(), _is_seeded(vars(random)["_inst"]))}
    if numpy_random := sys.modules.get("numpy.random"):
        states["numpy.random"] = (numpy_random.get_state(legacy=False), _numpy_is_seeded)
    return states


def restore_global_state(module: str, state: Any, is_seeded: bool, is_copy: bool) -> None:
    global _numpy_is_seeded
    if is_copy and not is_seeded:
        return  # this kernel has a seed of its own
    if module == "random":
        _set_state(vars(random)["_inst"], state, is_seeded)
    else:
        revival.member(module, "set_state")(state)
        _numpy_is_seeded = is_seeded


def _is_seeded(generator: random.Random) -> bool:
    return bool(vars(generator).get(_SEEDED))


def _set_state(generator: random.Random, state: Any, is_seeded: bool) -> None:
    generator.setstate(state)
    vars(generator)[_SEEDED] = is_seeded


def reducers() -> dict[type, Any]:
    """For the generators that variables hold."""
    found: dict[type, Any] = {
        Entropy: lambda entropy: (Entropy, (int(entropy),)),
        random.SystemRandom: lambda _: (random.SystemRandom, ()),
        random.Random: lambda each: (python_generator, (each.getstate(), _is_seeded(each))),
    }
    if module := sys.modules.get("numpy.random"):
        for kind in (module.MT19937, module.PCG64, module.PCG64DXSM, module.Philox, module.SFC64):
            found[kind] = _reduce_bit_generator
        found[module.RandomState] = _reduce_random_state
    return found


def _is_unseeded(bits: Any) -> bool:
    return isinstance(getattr(bits.seed_seq, "entropy", None), Entropy)


def _reduce_bit_generator(bits: Any) -> Any:
    maker, arguments, state = bits.__reduce__()
    return maker, arguments, state, None, None, set_bits if _is_unseeded(bits) else None


def _reduce_random_state(generator: Any) -> Any:
    """Its state repeats that of its bit generator."""
    maker, arguments, state = generator.__reduce__()
    is_unseeded = _is_unseeded(generator._bit_generator)
    return maker, arguments, state, None, None, set_state_unless_copy if is_unseeded else None


# A saved pickle calls these by name.


def python_generator(state: Any, is_seeded: bool) -> random.Random:
    generator = random.Random()
    if is_seeded or not revival.is_copy():
        _set_state(generator, state, is_seeded)
    return generator


def set_bits(bits: Any, state: Any) -> None:
    bits.__setstate__(type(bits)().__reduce__()[2] if revival.is_copy() else state)


def set_state_unless_copy(generator: Any, state: Any) -> None:
    if not revival.is_copy():
        generator.__setstate__(state)

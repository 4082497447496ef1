"""Fits libraries to the sandbox, in every Python process of the image.

paddock_site.pth imports this at start-up, so it must stay cheap: each adjustment waits until its
library is imported.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

_waiting: "dict[str, list[Callable[[Any], None]]]" = {}


def after_import(name: str, adjust: "Callable[[Any], None]") -> None:
    """Calls adjust(module) once the module has been imported, which may be now."""
    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        _waiting.setdefault(name, []).append(adjust)


class _ImportWatcher:
    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if name not in _waiting:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader

        def execute_and_adjust(module: object) -> None:
            del loader.exec_module
            loader.exec_module(module)
            for adjust in _waiting.pop(name, []):
                adjust(module)

        loader.exec_module = execute_and_adjust
        return spec


def _adjust_matplotlib(matplotlib: "Any") -> None:
    # The image's font list saves seconds, but matplotlib only trusts a folder that it can write.
    matplotlib.get_cachedir = lambda: "/opt/paddock/matplotlib"


def _adjust_fonts(text: "Any") -> None:
    from . import fonts

    fonts.install(text)


def _adjust_pip(install: "Any") -> None:
    from . import packages

    packages.explain_pip_failures(install)


def _adjust_arrow(pyarrow: "Any") -> None:
    cpus = os.process_cpu_count() or 1
    pyarrow.set_cpu_count(cpus)
    pyarrow.set_io_thread_count(max(cpus, 2))


def _adjust_psutil(psutil: "Any") -> None:
    psutil.cpu_count = lambda logical=True: os.cpu_count()


sys.meta_path.insert(0, _ImportWatcher)
after_import("matplotlib", _adjust_matplotlib)
after_import("matplotlib.text", _adjust_fonts)
after_import("pip._internal.commands.install", _adjust_pip)
after_import("psutil", _adjust_psutil)
after_import("pyarrow", _adjust_arrow)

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

IMAGE_SITE = os.path.dirname(os.path.dirname(__file__))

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
    from . import installer

    installer.explain_failures(install)


def _adjust_pip_options(base_command: "Any") -> None:
    from . import installer

    installer.skip_unreachable_index(base_command)


def _adjust_pip_removals(uninstall: "Any") -> None:
    from . import installer

    installer.allow_removals(uninstall)


def _adjust_pip_precedence(module: "Any") -> None:
    # pip will not replace a venv's package from the user's site, which usually comes after it.
    module.running_under_virtualenv = lambda: False


def put_user_site_first() -> str:
    """What a cell's pip installs must win over the image's own version."""
    import site

    folder = site.getusersitepackages()
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.path.insert(sys.path.index(IMAGE_SITE), folder)
    return folder


def _adjust_path(sitecustomize: object) -> None:
    import site

    if site.USER_SITE in sys.path:
        put_user_site_first()


def _adjust_mysql(mysql: "Any") -> None:
    from importlib.util import find_spec

    # The driver that mysql:// means to SQLAlchemy, mysqlclient, has no wheel.
    if not find_spec("MySQLdb"):
        mysql.dialect = mysql.base.dialect = mysql.pymysql.dialect


def _adjust_arrow(pyarrow: "Any") -> None:
    cpus = os.process_cpu_count() or 1
    pyarrow.set_cpu_count(cpus)
    pyarrow.set_io_thread_count(max(cpus, 2))


def _adjust_psutil(psutil: "Any") -> None:
    psutil.cpu_count = lambda logical=True: os.cpu_count()


def _adjust_socket(socket: "Any") -> None:
    from . import guarded_sockets

    guarded_sockets.install(socket)


def follow_network_guard() -> None:
    """Once more after a restore, since a snapshot may have been made without the guard."""
    if os.getenv("PADDOCK_LOOPBACK") == "tcp":
        after_import("socket", _adjust_socket)


sys.meta_path.insert(0, _ImportWatcher)
follow_network_guard()
after_import("matplotlib", _adjust_matplotlib)
after_import("matplotlib.text", _adjust_fonts)
after_import("pip._internal.cli.base_command", _adjust_pip_options)
after_import("pip._internal.commands.install", _adjust_pip)
after_import("pip._internal.req.req_install", _adjust_pip_precedence)
after_import("pip._internal.req.req_uninstall", _adjust_pip_removals)
after_import("pip._internal.resolution.resolvelib.factory", _adjust_pip_precedence)
after_import("psutil", _adjust_psutil)
after_import("pyarrow", _adjust_arrow)
after_import("sitecustomize", _adjust_path)  # Debian's; by then sys.path is complete
after_import("sqlalchemy.dialects.mysql", _adjust_mysql)
if "PADDOCK_FORK_SERVER" in os.environ:
    __import__("paddock_site.fork_server")

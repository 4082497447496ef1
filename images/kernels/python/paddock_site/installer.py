"""Fits pip to the sandbox."""

import os
import site
import sys
from collections.abc import Callable
from typing import Any

from . import packages


def skip_unreachable_index(base_command: Any) -> None:
    """Keeps pip from trying PyPI where it would be refused. An index that the code names stays."""
    parse = base_command.Command.parse_args

    def parse_and_choose(*arguments: Any) -> Any:
        options, rest = parse(*arguments)
        if getattr(options, "index_url", None) == packages.PYPI and not packages.index():
            if options.extra_index_urls:
                options.index_url = options.extra_index_urls.pop(0)
            else:
                options.no_index = True
                options.build_isolation = False  # which would download its own setuptools
        return options, rest

    base_command.Command.parse_args = parse_and_choose


def allow_removals(uninstall: Any) -> None:
    """In a venv, pip would not uninstall from the user's site, even for an upgrade."""
    own = os.path.realpath(site.getuserbase()) + "/"
    metadata: Any = sys.modules["pip._internal.metadata.base"]
    metadata.is_local = is_local = _or_below(own, metadata.is_local)
    uninstall.UninstallPathSet._permitted = staticmethod(is_local)


def _or_below(folder: str, test: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda path: path.startswith(folder) or test(path)


def explain_failures(install: Any) -> None:
    """Adds the advice to pip's own "No matching distribution", unless it had an index to ask."""
    run = install.InstallCommand.run

    def run_and_explain(command: Any, options: Any, arguments: Any) -> Any:
        try:
            return run(command, options, arguments)
        except Exception as error:
            is_offline = options.no_index and not packages.index()
            if is_offline and type(error).__name__ == "DistributionNotFound":
                print(packages.advice(), file=sys.stderr)
            raise

    install.InstallCommand.run = run_and_explain

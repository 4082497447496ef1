"""What to tell someone who asks for a package that is not here."""

import os
import sys
from typing import Any

MAX_LISTED = 60


def advice() -> str:
    text = "The sandbox has no network, so packages cannot be downloaded. "
    if offered := _wheelhouse_packages():
        listed = ", ".join(offered[:MAX_LISTED])
        if len(offered) > MAX_LISTED:
            listed += f" and {len(offered) - MAX_LISTED} more in $PADDOCK_WHEELHOUSE"
        text += f"`pip install` can offer only: {listed}. "
    return text + (
        "`pip list` shows what is installed. An operator adds a package with "
        "`agentctl image build --requirements FILE`, or in the policy's `python.wheelhouse`."
    )


def _wheelhouse_packages() -> list[str]:
    try:
        names = os.listdir(os.environ["PADDOCK_WHEELHOUSE"])
    except (KeyError, OSError):
        return []
    return sorted({" ".join(name.split("-")[:2]) for name in names if name.endswith(".whl")})


def explain_pip_failures(install: Any) -> None:
    """Adds the advice to pip's own "No matching distribution"."""
    run = install.InstallCommand.run

    def run_and_explain(*arguments: Any) -> Any:
        try:
            return run(*arguments)
        except Exception as error:
            if type(error).__name__ == "DistributionNotFound":
                print(advice(), file=sys.stderr)
            raise

    install.InstallCommand.run = run_and_explain

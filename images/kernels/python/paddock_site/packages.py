"""What to tell someone who asks for a package that is not here."""

import os

MAX_LISTED = 60
PYPI = "https://pypi.org/simple"


def index() -> str | None:
    return os.getenv("PIP_INDEX_URL")


def advice() -> str:
    offered = _wheelhouse_listing()
    if index():
        also = f" The wheelhouse also has: {offered}." if offered else ""
        return f"`%pip install NAME` adds a package from the index, to import at once.{also}"
    lacking = "package index" if os.getenv("PADDOCK_NETWORK") else "network"
    text = f"The sandbox has no {lacking}, so packages cannot be downloaded. "
    if offered:
        text += f"`pip install` can offer only: {offered}. "
    return text + (
        "`pip list` shows what is installed. An operator adds a package with `agentctl image "
        "build --requirements FILE`, or in the policy's `python.index` or `python.wheelhouse`."
    )


def _wheelhouse_listing() -> str:
    offered = _wheelhouse_packages()
    listed = ", ".join(offered[:MAX_LISTED])
    if len(offered) > MAX_LISTED:
        listed += f" and {len(offered) - MAX_LISTED} more in $PADDOCK_WHEELHOUSE"
    return listed


def _wheelhouse_packages() -> list[str]:
    try:
        names = os.listdir(os.environ["PADDOCK_WHEELHOUSE"])
    except (KeyError, OSError):
        return []
    return sorted({" ".join(name.split("-")[:2]) for name in names if name.endswith(".whl")})

"""What is installed, and which of that is only there for another package."""

import importlib.metadata
import platform
import re


def installed() -> dict[str, object]:
    versions: dict[str, str] = {}
    required: set[str] = set()
    for distribution in importlib.metadata.distributions():
        metadata = distribution.metadata
        versions.setdefault(metadata["Name"], metadata["Version"])  # the first is the one imported
        required.update(
            _canonical(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])
            for requirement in metadata.get_all("Requires-Dist", [])
            if not re.search(r"\bextra\s*==", requirement)
        )
    names = sorted(filter(None, versions), key=str.lower)
    return {
        "python": platform.python_version(),
        "packages": {name: versions[name] for name in names},
        "dependencies": [name for name in names if _canonical(name) in required],
    }


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()

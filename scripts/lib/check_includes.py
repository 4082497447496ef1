"""Checks that the given C files include headers only along the arrows of docs/architecture.md."""

import posixpath
import re
import sys
from pathlib import Path

# Each part may also include its own headers and, unless it runs in a container, common/.
MAY_INCLUDE = {
    "common": [],
    "manager": ["manager"],
    "manager/api": ["manager/http", "manager/pool/report.h", "manager/session", "manager/tenant"],
    "manager/budget": [],
    "manager/checkpoint": ["manager/workers"],
    "manager/engine": ["manager/policy", "manager/workers"],
    "manager/http": ["manager/budget"],
    "manager/network": ["manager/budget", "manager/policy", "manager/sandbox"],
    "manager/policy": [],
    "manager/pool": ["manager/sandbox", "manager/snapshot", "manager/policy"],
    "manager/sandbox": ["manager/budget", "manager/engine", "manager/policy"],
    "manager/session": [
        "manager/budget",
        "manager/checkpoint",
        "manager/network",
        "manager/pool",
        "manager/sandbox",
        "manager/tenant",
        "manager/policy",
        "manager/store",
    ],
    "manager/snapshot": ["manager/sandbox", "manager/engine", "manager/policy"],
    "manager/store": [],
    "manager/tenant": ["manager/budget", "manager/policy", "manager/store"],
    "manager/workers": [],
    "clients/c": [],
    "agent/core": ["clients/c", "agent/models", "agent/tools"],
    "agent/models": ["clients/c"],
    "agent/tools": ["clients/c"],
    "cli": ["agent", "clients/c", "manager/policy", "manager/engine"],
    "images/guest": ["common/wire", "images/snapshot"],
    "images/snapshot": ["common/wire"],
}
# The headers of one engine, which only manager/engine/ may include.
ONE_ENGINE = re.compile(r"manager/engine/\w+/")
INCLUDE = re.compile(r'\s*#\s*include\s+"([^"]+)"')


def violations(file: str) -> list[str]:
    parts = [part for part in MAY_INCLUDE if file.startswith(f"{part}/")]
    if not parts:
        return [] if file.startswith(("tests/", "examples/")) else [f"{file}: is in no known part"]
    part = max(parts, key=len)
    allowed = [part, *MAY_INCLUDE[part], *([] if part.startswith("images/") else ["common"])]
    found = []
    for number, line in enumerate(Path(file).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(file), match[1]))
            header = beside if Path(beside).exists() else match[1]
            generated = not Path(header).exists()
            is_allowed = f"{header}/".startswith(tuple(f"{name}/" for name in allowed))
            names_an_engine = ONE_ENGINE.match(header) and part != "manager/engine"
            if not generated and (names_an_engine or not is_allowed):
                found.append(f"{file}:{number}: {part}/ may not include {header}")
    return found


if __name__ == "__main__":
    problems = [problem for file in sys.argv[1:] for problem in violations(file)]
    sys.exit("\n".join(problems) or None)
